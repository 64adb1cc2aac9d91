"""Finds the files to train on: the user's, or the generated set."""

import math
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.data.judge.coverage import gaps
from iopath_bench.data.messages import FilesListed, GenerateFiles, ListFiles
from iopath_bench.data.record import Dataset
from iopath_bench.pipeline.messages import FilesRead
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.saturate.plan import Plan
from iopath_bench.process.messages import Job, Message
from iopath_bench.process.scratch import scratch_folder

RunJob = Callable[[Job], list[Message]]

_RECIPE = 1  # raise it when the pictures change, so that no older set is reused
_ROOM_FOR_BLOCKS = 1.14
_UNREADABLE_EXAMPLES = 3
_MAX_GENERATING_PROCESSES = 16


def find_files(plan: Plan, run_job: RunJob) -> FilesListed:
    if plan.settings.data is not None:
        return _list(plan.settings.data, plan, run_job)
    count = getattr(plan.settings, f"generated_{plan.model.data}")
    folder = str(Path(plan.scratch, f"iopath-{plan.model.data}-v{_RECIPE}-{count}"))
    listed = None
    with suppress(InputError):
        listed = _list(folder, plan, run_job)
    if listed is None or listed.dataset.file_count != count:
        _generate(folder, count, plan, run_job)
        listed = _list(folder, plan, run_job)
    return replace(listed, dataset=replace(listed.dataset, generated=True))


def require_coverage(dataset: Dataset) -> None:
    """A verdict from a small part of the folder would be taken for one on all of it."""
    if gap := next((gap for gap in gaps(dataset) if gap.bars_a_verdict), None):
        raise MeasurementError(f"no verdict, as {gap.message}", gap.fix)


class BadFiles:
    """The files that the loaders skipped or were slow on, over all trials."""

    def __init__(self) -> None:
        self._unreadable: set[str] = set()

    def added_to(self, feed: Feed, read: FilesRead) -> Feed:
        before, tail = feed.dataset, read.slow_tail

        def relative(paths: Iterable[str]) -> tuple[str, ...]:
            return tuple(os.path.relpath(path, before.path) for path in paths)

        self._unreadable.update(read.unreadable)
        dataset = replace(
            before,
            unreadable_count=len(self._unreadable),
            unreadable_fraction=max(before.unreadable_fraction or 0, read.unreadable_fraction),
            unreadable_examples=relative(sorted(self._unreadable)[:_UNREADABLE_EXAMPLES])
            or before.unreadable_examples,
        )
        tail = tail and replace(tail, examples=relative(tail.examples))
        return replace(feed, dataset=dataset, slow_tail=tail)


def _list(folder: str, plan: Plan, run_job: RunJob) -> FilesListed:
    [listed] = run_job(
        ListFiles(
            folder=folder,
            kind=plan.model.data,
            seed=plan.settings.seed,
            spot_checks=plan.settings.data is not None,
        )
    )
    assert isinstance(listed, FilesListed)
    return listed


def _generate(folder: str, count: int, plan: Plan, run_job: RunJob) -> None:
    with scratch_folder(plan.scratch, create=True, timeout_s=plan.fio.stall_timeout_s) as draft:
        needed_bytes = (
            _ROOM_FOR_BLOCKS * count * plan.model.sample_bytes * plan.model.samples_per_file
        )
        if draft.free_bytes is not None and draft.free_bytes < needed_bytes:
            raise MeasurementError(
                f"{plan.scratch} has {units.size(draft.free_bytes)} free, and the generated files "
                f"need {units.size(needed_bytes)}.",
                "free some space, choose another --scratch, or bring data with --data.",
            )
        processes = min(math.ceil(plan.machine.usable_cores), _MAX_GENERATING_PROCESSES)
        run_job(
            GenerateFiles(
                folder=folder,
                draft_folder=draft.path,
                kind=plan.model.data,
                count=count,
                processes=processes,
            )
        )
