"""Can this node's loader and disk keep up with each training figure?"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.bench.record.models import Benchmark, InputPath, TrainCase
from iopath_bench.bench.scratch import require_scratch
from iopath_bench.core.errors import IopathError, MeasurementError
from iopath_bench.core.findings import Finding
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.profiles import load_profile
from iopath_bench.models.catalog import find_model
from iopath_bench.pipeline.record.feed import FeedVerdict
from iopath_bench.pipeline.saturate.command import saturate
from iopath_bench.system.run import Listener, Run, not_measured

# A slow consumer gets smaller batches, or its few steps would take minutes to time.
_MIN_BATCHES_PER_S = 5


class _Relay(Listener):
    def __init__(self, run: Run, title: str) -> None:
        self._run, self._title = run, title

    def progress(self, doing: str, detail: str = "") -> None:
        self._run.progress(self._title, f"{doing} {detail}")


def with_input_paths(
    run: Run, measured: list[Benchmark], profile: Profile, data: str | Path | None
) -> Iterator[tuple[list[Benchmark], list[Finding]]]:
    """Yields all the cases after each trial. One serves every case that takes the same input."""
    groups: dict[tuple[str, str, int | None, int], list[int]] = defaultdict(list)
    for place, case in enumerate(cases := list(measured)):
        if isinstance(case, TrainCase) and case.has_run and case.input_path is None:
            model = find_model(case.model)
            if model.has_a_loader:
                groups[model.data, case.framework, case.input_size, case.ranks].append(place)
    for (kind, *_), places in groups.items():
        fastest = max((cases[place] for place in places), key=lambda one: one.samples_per_s or 0)
        assert isinstance(fastest, TrainCase)
        title = f"the input path, for {kind} of size {fastest.input_size}"
        try:
            feed, loader = _feed(fastest, profile, data, _Relay(run, title))
        except IopathError as error:
            yield cases, [not_measured("bench.input-path", title, error.message, error.hint)]
            continue
        for place in places:
            path = _judged(cases[place], feed, loader, profile.saturate.warn_starved_fraction)
            cases[place] = replace(cases[place], input_path=path)
        yield cases, []


def _feed(
    case: TrainCase, profile: Profile, data: str | Path | None, listener: Listener
) -> tuple[FeedVerdict, str]:
    require_scratch(profile)  # `saturate` would make a missing folder
    rate_each = (case.samples_per_s or 0) / case.ranks
    changes = {"fio": False, "verify": False, "scratch": profile.audit.scratch}
    record = saturate(
        f"{case.model}@{case.input_size}",
        data=data,
        framework=case.framework,
        batch_size=min(case.batch_size or 1, max(1, int(rate_each / _MIN_BATCHES_PER_S))),
        emulate=rate_each,
        gpus=case.ranks if case.ranks > 1 else None,
        profile=load_profile(profile, saturate=changes),
        listener=listener,
    )
    for verdict in (one for one in record.findings if one.id == "feed.starvation"):
        if verdict.status == "unknown":
            raise MeasurementError(verdict.message, verdict.fix)
    assert record.feed is not None
    return record.feed, record.settings["loader"]


def _judged(case: Benchmark, feed: FeedVerdict, loader: str, least_lost: float) -> InputPath:
    supplied = feed.delivered_samples_per_s or 0
    sustains = feed.bottleneck == "none" or supplied >= (1 - least_lost) * (case.samples_per_s or 0)
    fix = next((fix for fix in feed.fixes if fix.helps), None)
    return InputPath(
        loader=loader,
        samples_per_s=supplied,
        sustains=sustains,
        bottleneck="none" if sustains else feed.bottleneck,
        fix=None if sustains or fix is None else f"{fix.title} ({fix.how}).",
    )
