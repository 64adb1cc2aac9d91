"""The sizes of a sample of a dataset's files, of any type. None of them is opened."""

import os
import random
import stat
import statistics
from contextlib import suppress

from iopath_bench.core.errors import InputError
from iopath_bench.data.messages import CheckFiles, FilesChecked, FilesSized, SizeFiles
from iopath_bench.data.record import FileSizes
from iopath_bench.data.worker.direct_reads import require_direct_reads
from iopath_bench.data.worker.walking import Walk, some_statuses
from iopath_bench.process.channel import Channel

_DOING = "sampling the dataset's file sizes"
_LISTING_BUDGET_S = 2.0
_HINT = "give --like the dataset's folder, or one of its files."


def size_files(job: SizeFiles, channel: Channel) -> None:
    channel.progress(_DOING)
    root = os.path.realpath(job.path)
    if os.path.isfile(root):
        paths = [root]
    else:
        walk = Walk(root, ("",), random.Random(0), _HINT)
        sample = walk.sample(_LISTING_BUDGET_S, lambda detail: channel.progress(_DOING, detail))
        paths = [path for path, _ in sample.files]
    sizes = sorted(status.st_size for status in some_statuses(paths) if status.st_size)
    if not sizes:
        raise InputError(f"{job.path} holds no files with anything in them.", _HINT)
    channel.send(
        FilesSized(
            FileSizes(
                path=root,
                sampled_count=len(sizes),
                mean_bytes=statistics.fmean(sizes),
                p10_bytes=sizes[len(sizes) // 10],
                p90_bytes=sizes[len(sizes) * 9 // 10],
            )
        )
    )


def check_files(job: CheckFiles, channel: Channel) -> None:
    sizes = {}
    for path in job.paths:
        channel.progress("finding the files that the job waited for")
        with suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode) and status.st_size:
                sizes[path] = status.st_size
    if sizes:
        require_direct_reads(next(iter(sizes)))
    channel.send(FilesChecked(list(sizes), round(statistics.fmean(sizes.values() or [0]))))
