"""The sizes of files of any type, for tests of their storage."""

import errno
from functools import partial
from statistics import fmean

from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.data.messages import CheckFiles, FilesChecked, FilesSized, SizeFiles
from iopath_bench.data.record import FileSizes
from iopath_bench.data.sources import size_of
from iopath_bench.data.worker.reads import file_reader
from iopath_bench.data.worker.walking import Walk, some_sizes
from iopath_bench.process.channel import Channel

_DOING = "sampling the dataset's file sizes"
_LISTING_BUDGET_S = 2.0
_HINT = "give --like the dataset's folder, or one of its files."


def size_files(job: SizeFiles, channel: Channel) -> None:
    """None of them is opened."""
    channel.progress(_DOING)
    walk = Walk(job.path, {"any": ("",)}, seed=0)
    if not any(sizes := [size_of(walk.root)]):
        walk.run(_LISTING_BUDGET_S, partial(channel.progress, _DOING), _HINT)
        sizes = sorted(filter(None, some_sizes(walk.found["any"].kept)))
    if not sizes:
        raise InputError(f"{job.path} holds no files, or only empty ones.", _HINT)
    found = FileSizes(
        path=walk.root,
        sampled_count=len(sizes),
        mean_bytes=fmean(sizes),
        p10_bytes=sizes[len(sizes) // 10],
        p90_bytes=sizes[len(sizes) * 9 // 10],
    )
    channel.send(FilesSized(found))


def check_files(job: CheckFiles, channel: Channel) -> None:
    sizes = {}
    for path in job.paths:
        channel.progress("finding the files that the job waited for")
        if size := size_of(path):
            sizes[path] = size
    if sizes:
        _require_direct_reads(next(iter(sizes)))
    channel.send(FilesChecked(list(sizes), round(fmean(sizes.values() or [0]))))


def _require_direct_reads(path: str) -> None:
    try:
        list(file_reader("first-page", 1, cold=True, direct=True)(path))
    except OSError as error:
        why = "its file system refuses O_DIRECT" if error.errno == errno.EINVAL else error.strerror
        raise MeasurementError(f"the job's files cannot be read past the cache: {why}.") from error
