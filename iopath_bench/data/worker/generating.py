"""Writes the generated dataset. It appears under its own name only once it is whole."""

import errno
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.formats import Synthetic, formats_of
from iopath_bench.data.messages import GenerateFiles
from iopath_bench.data.sources import local
from iopath_bench.process.channel import Channel


def generate_files(job: GenerateFiles, channel: Channel) -> None:
    draft, final = Path(job.draft_folder, job.kind), Path(job.folder)
    [synthetic] = [one.synthetic for one in formats_of(job.kind).values() if one.synthetic]
    step = synthetic.files_per_task
    chunks = [range(job.count)[at : at + step] for at in range(0, job.count, step)]
    try:
        if final.exists():  # a set that lost files; the draft folder's removal clears it
            final.rename(draft.with_name("damaged"))
        with ProcessPoolExecutor(job.processes, multiprocessing.get_context("fork")) as pool:
            for chunk in pool.map(partial(_write_chunk, synthetic, draft), chunks):
                channel.progress(f"generating {job.kind}", f"{chunk.stop:,} of {job.count:,}")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise MeasurementError(
            f"cannot write the generated {job.kind} in {final.parent}: {error.strerror}.",
            f"{'free some space, or ' * full}choose another folder with --scratch.",
        ) from error
    with suppress(OSError):  # a concurrent run got there first, with the same set
        draft.rename(final)


def _write_chunk(synthetic: Synthetic, root: Path, indices: range) -> range:
    paths = []
    for name, content in map(synthetic.file, indices):
        paths.append(path := root / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            local.evict(file)  # this starts the write-back, so the syncs below have little to do
    for path in paths:
        local.sync(str(path))
    return indices
