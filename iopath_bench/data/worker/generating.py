"""Writes the generated dataset. It appears under its own name only once it is whole."""

import errno
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.messages import GenerateFiles
from iopath_bench.data.record import DataKind
from iopath_bench.data.worker.synthetic import RECIPES
from iopath_bench.process.channel import Channel


def generate_files(job: GenerateFiles, channel: Channel) -> None:
    draft, final = Path(job.draft_folder, job.kind), Path(job.folder)
    step = RECIPES[job.kind].files_in_a_task
    chunks = [range(job.count)[at : at + step] for at in range(0, job.count, step)]
    try:
        if final.exists():  # a set that lost files; the draft folder's removal clears it
            final.rename(draft.with_name("damaged"))
        with ProcessPoolExecutor(job.processes, multiprocessing.get_context("fork")) as pool:
            for chunk in pool.map(partial(_write_chunk, job.kind, draft), chunks):
                channel.progress(f"generating {job.kind}", f"{chunk.stop:,} of {job.count:,}")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise MeasurementError(
            f"cannot write the generated {job.kind} in {final.parent}: {error.strerror}.",
            f"{'free some space, or ' * full}choose another folder with --scratch.",
        ) from error
    with suppress(OSError):  # a concurrent run got there first, with the same set
        draft.rename(final)


def _write_chunk(kind: DataKind, root: Path, indices: range) -> range:
    paths = [root / RECIPES[kind].name(index) for index in indices]
    for index, path in zip(indices, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(RECIPES[kind].content(index))
            file.flush()
            # This starts the write-back now, so that the syncs below find little left to do.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    for path in paths:
        with path.open("rb") as file:
            os.fdatasync(file.fileno())
    return indices
