"""The disk's part of the chain: what it is, a place to write on it, and a short fio test."""

import os
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from iopath_bench.core.errors import InputError, IopathError, MeasurementError
from iopath_bench.data.record import is_local
from iopath_bench.pipeline.saturate.plan import Plan
from iopath_bench.process.scratch import Scratch, scratch_folder
from iopath_bench.storage.jobs import open_bench, run_jobs
from iopath_bench.storage.measure.fio.process import find_fio
from iopath_bench.system.run import Run, not_measured
from iopath_bench.system.volume import read_volume, share_a_file_system

_SCRATCH_HINT = "give --scratch a folder on that file system, outside the dataset."


def examine_disk(run: Run, plan: Plan, data_path: str, stack: ExitStack) -> str | None:
    """Returns a folder beside the data, if there can be one. It lasts as long as `stack`."""
    if not is_local(data_path):
        if plan.loader.is_packed:
            raise InputError(f"--loader {plan.settings.loader} needs --data on a file system.")
        return None
    run.record.volume = read_volume(data_path)
    if plan.cluster.node_count > 1 and not plan.loader.is_packed:
        return None  # the nodes must run the same trials, and their fio tests would not line up
    scratch = None
    try:
        scratch = stack.enter_context(_folder_beside(data_path, plan))
        if plan.settings.fio:
            _test_with_fio(run, plan, scratch)
    except IopathError as error:
        if scratch is None and plan.loader.is_packed:
            raise
        if plan.settings.fio:
            run.add([not_measured("storage.not-measured", "fio", error.message, error.hint)])
    run.add(
        not_measured("storage.not-measured", f"fio {result.name}", f"{result.error}.")
        for result in run.record.storage
        if not result.complete
    )
    return scratch.path if scratch else None


def _folder_beside(data_path: str, plan: Plan) -> AbstractContextManager[Scratch]:
    place = os.path.realpath(plan.scratch)
    if Path(place).is_relative_to(data_path):
        raise MeasurementError("the scratch folder lies inside the dataset.", _SCRATCH_HINT)
    if not share_a_file_system(place, data_path):
        raise MeasurementError(
            "the scratch folder is not on the data's file system.", _SCRATCH_HINT
        )
    return scratch_folder(place, create=True, timeout_s=plan.fio.stall_timeout_s)


def _test_with_fio(run: Run, plan: Plan, scratch: Scratch) -> None:
    find_fio()
    with scratch_folder(scratch.path, create=False, timeout_s=plan.fio.stall_timeout_s) as own:
        run_jobs(run, open_bench(run, own, plan.fio), plan.fio.jobs)
