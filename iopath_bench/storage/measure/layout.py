"""Writes the test file, as large as the storage can take in the time allowed."""

import errno
import os
from collections.abc import Callable
from dataclasses import dataclass

from iopath_bench.core import units
from iopath_bench.core.errors import MeasurementError
from iopath_bench.storage.measure.fio.jobs import DATA_FILE, LAYOUT_BYTES, FioJob, layout_job
from iopath_bench.storage.measure.fio.process import FioOutcome
from iopath_bench.storage.measure.fio_result import result_of
from iopath_bench.storage.settings import StorageSettings

_MIN_FILE_BYTES = 2**24
_OUT_OF_ROOM = {os.strerror(code) for code in (errno.EDQUOT, errno.ENOSPC, errno.EFBIG)}


@dataclass(frozen=True, kw_only=True)
class Layout:
    room_bytes: int
    file_bytes: int
    write_bytes_per_s: float
    direct: bool


def lay_out(
    run: Callable[[FioJob], FioOutcome], folder: str, settings: StorageSettings, room_bytes: int
) -> Layout:
    file_bytes = min(settings.file_bytes, room_bytes // 2)
    if file_bytes < _MIN_FILE_BYTES:
        raise MeasurementError(
            f"only {units.size(room_bytes)} is free, and fio needs "
            f"{units.size(2 * _MIN_FILE_BYTES)}.",
            "free some space there.",
        )
    file_bytes -= file_bytes % LAYOUT_BYTES
    for direct in (True, False):
        job = layout_job(file_bytes, settings.layout_s, direct=direct)
        outcome = run(job)
        result = result_of(job, outcome)
        written_bytes = int(outcome.reports[-1].byte_count) if outcome.reports else 0
        if result.write_bytes_per_s:
            return Layout(
                room_bytes=room_bytes,
                file_bytes=written_bytes,
                write_bytes_per_s=result.write_bytes_per_s,
                direct=direct,
            )
        if result.error in _OUT_OF_ROOM and written_bytes:  # free space does not show a quota
            os.unlink(os.path.join(folder, DATA_FILE))
            return lay_out(run, folder, settings, written_bytes)
    raise MeasurementError(
        f"fio could not write its test file: {result.error}.",
        "check the file system's free space and quota, and `dmesg`.",
    )
