"""Can this node's loader and disk keep up with each training figure?"""

from collections import defaultdict

from msgspec.structs import replace

from iopath_bench.bench.record.models import InputPath, TrainCase
from iopath_bench.bench.runner import Runner
from iopath_bench.core.errors import IopathError, MeasurementError
from iopath_bench.core.findings import not_measured
from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record import Record
from iopath_bench.models.catalog import find_model
from iopath_bench.pipeline.command import saturate
from iopath_bench.system.run import Listener

# A slow consumer gets smaller batches, or its few steps would take minutes to time.
_MIN_BATCHES_PER_S = 5


def measure_input_paths(runner: Runner) -> None:
    """One trial, at the fastest one's rate, serves every case that takes the same input."""
    groups: dict[tuple[str, str, int | None, int], list[TrainCase]] = defaultdict(list)
    for case in runner.cases_of(TrainCase) if runner.settings.input_path else ():
        model = find_model(case.model)
        if case.has_run and case.input_path is None and model.has_a_loader:
            groups[model.data, case.framework, case.input_size, case.ranks].append(case)
    for (samples, _, size, _), cases in groups.items():
        title = f"the input path, for {samples} of size {size}"
        try:
            fed = _feed(runner, max(cases, key=lambda one: one.samples_per_s or 0), title)
        except IopathError as error:
            runner.keep(finding=not_measured("bench.input-path", title, error.message, error.hint))
        else:
            runner.keep(*(replace(one, input_path=_supply(runner, one, fed)) for one in cases))


def _feed(runner: Runner, case: TrainCase, title: str) -> Record:
    class Relay(Listener):
        def progress(self, doing: str, detail: str = "") -> None:
            runner.run.progress(title, f"{doing} {detail}")

    if scratch := runner.profile.audit.scratch:
        with runner.scratch():  # refuses a missing folder, which `saturate` would make
            pass
    rate_each = (case.samples_per_s or 0) / case.ranks
    changes = {"fio": False, "verify": False, "scratch": scratch}
    record = saturate(
        f"{case.model}@{case.input_size}",
        data=runner.data,
        framework=case.framework,
        batch_size=min(case.batch_size or 1, max(1, int(rate_each / _MIN_BATCHES_PER_S))),
        emulate=rate_each,
        gpus=case.ranks if case.ranks > 1 else None,
        profile=load_profile(runner.profile, saturate=changes),
        listener=Relay(),
    )
    for verdict in record.findings:
        if (verdict.id, verdict.status) == ("feed.starvation", "unknown"):
            raise MeasurementError(verdict.message, verdict.fix)
    return record


def _supply(runner: Runner, case: TrainCase, fed: Record) -> InputPath:
    assert fed.feed is not None
    supplied, bottleneck = fed.feed.delivered_samples_per_s or 0, fed.feed.bottleneck
    needed = (1 - runner.profile.saturate.warn_starved_fraction) * (case.samples_per_s or 0)
    sustains = bottleneck == "none" or supplied >= needed
    fixes = (f"{fix.title} ({fix.how})." for fix in fed.feed.fixes if fix.helps)
    return InputPath(
        loader=fed.settings["loader"],
        samples_per_s=supplied,
        sustains=sustains,
        bottleneck="none" if sustains else bottleneck,
        fix=None if sustains else next(fixes, None),
    )
