"""Finds the files to train on, the user's or the generated set, and a place beside them."""

import math
import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError, IopathError, MeasurementError
from iopath_bench.core.findings import not_measured
from iopath_bench.data.judge import gaps
from iopath_bench.data.messages import FilesListed, GenerateFiles, ListFiles
from iopath_bench.data.record import Dataset, is_local
from iopath_bench.pipeline.experiment import Experiment
from iopath_bench.pipeline.plan import Plan
from iopath_bench.process.scratch import scratch_folder
from iopath_bench.storage.jobs import open_bench, run_jobs
from iopath_bench.system.volume import share_a_file_system

_RECIPE = 1  # raise it when the pictures change, so that no older set is reused
_ROOM_FOR_BLOCKS = 1.14
_MAX_GENERATING_PROCESSES = 16
_FIO_JOBS = ("sequential-read", "random-read")
_SCRATCH_HINT = "give --scratch a folder on that file system, outside the dataset."


def find_files(plan: Plan, experiment: Experiment) -> FilesListed:
    if plan.settings.data is not None:
        return _list(plan.settings.data, plan, experiment)
    count = getattr(plan.settings, f"generated_{plan.model.data}")
    folder = str(Path(plan.scratch, f"iopath-{plan.model.data}-v{_RECIPE}-{count}"))
    listed = None
    with suppress(InputError):
        listed = _list(folder, plan, experiment)
    if listed is None or listed.dataset.file_count != count:
        _generate(folder, count, plan, experiment)
        listed = _list(folder, plan, experiment)
    return replace(listed, dataset=replace(listed.dataset, generated=True))


def require_coverage(dataset: Dataset) -> None:
    """A verdict from a small part of the folder would be taken for one on all of it."""
    if gap := next((gap for gap in gaps(dataset) if gap.bars_a_verdict), None):
        raise MeasurementError(f"no verdict, as {gap.message}", gap.fix)


def _list(folder: str, plan: Plan, experiment: Experiment) -> FilesListed:
    [listed] = experiment.ask(
        ListFiles(
            folder=folder,
            kind=plan.model.data,
            seed=plan.settings.seed,
            spot_checks=plan.settings.data is not None,
        )
    )
    assert isinstance(listed, FilesListed)
    return listed


def _generate(folder: str, count: int, plan: Plan, experiment: Experiment) -> None:
    timeout_s = experiment.profile.storage.stall_timeout_s
    with scratch_folder(plan.scratch, create=True, timeout_s=timeout_s) as draft:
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
        experiment.ask(
            GenerateFiles(
                folder=folder,
                draft_folder=draft.path,
                kind=plan.model.data,
                count=count,
                processes=processes,
            )
        )


def scratch_beside(data_path: str, plan: Plan, experiment: Experiment) -> str | None:
    """A folder on the data's file system, if there can be one. fio tests the disk in it."""
    if not is_local(data_path) and plan.loader.is_packed:
        raise InputError(f"--loader {plan.settings.loader} needs --data on a file system.")
    if not is_local(data_path) or (plan.placement.spans_nodes and not plan.loader.is_packed):
        return None  # on several nodes, as all must run the same trials
    folder = None
    try:
        folder = _new_folder(data_path, os.path.realpath(plan.scratch), experiment)
        if plan.settings.fio:
            _run_fio(folder, plan.settings.fio_job_s, experiment)
    except IopathError as error:
        if folder is None and plan.loader.is_packed:
            raise
        if plan.settings.fio:
            experiment.note("storage.not-measured", "fio", error)
    return folder


def _new_folder(data_path: str, place: str, experiment: Experiment) -> str:
    if Path(place).is_relative_to(data_path):
        raise MeasurementError("the scratch folder lies inside the dataset.", _SCRATCH_HINT)
    if not share_a_file_system(place, data_path):
        raise MeasurementError(
            "the scratch folder is not on the data's file system.", _SCRATCH_HINT
        )
    timeout_s = experiment.profile.storage.stall_timeout_s
    scratch = scratch_folder(place, create=True, timeout_s=timeout_s)
    return experiment.cleanup.enter_context(scratch).path


def _run_fio(folder: str, job_s: float, experiment: Experiment) -> None:
    run, settings = experiment.run, experiment.profile.storage
    jobs = {name: settings.jobs[name] for name in _FIO_JOBS}
    settings = replace(settings, job_s=job_s, layout_s=job_s / 2, jobs=jobs)
    with scratch_folder(folder, create=False, timeout_s=settings.stall_timeout_s) as own:
        run_jobs(run, open_bench(run, own, settings), jobs)
    run.add(
        not_measured("storage.not-measured", f"fio {result.name}", f"{result.error}.")
        for result in run.record.storage
        if not result.complete
    )
