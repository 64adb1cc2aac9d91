"""Finds a dataset's files under a folder. It never writes there."""

import os
import random
import statistics
import time
from contextlib import suppress

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.data.messages import Files, FilesListed, ListFiles
from iopath_bench.data.record import Dataset, LeftOut
from iopath_bench.data.worker.left_out import is_all_labels, left_out_by, without_label_files
from iopath_bench.data.worker.lost_files import nothing_readable
from iopath_bench.data.worker.walking import Walk, some_statuses
from iopath_bench.process.channel import Channel

SUFFIXES = {
    "images": (".jpg", ".jpeg", ".png", ".bmp", ".webp"),
    "tokens": (".bin",),
    "volumes": (".npy",),
}
_DOING = "listing the files"
_WRITE_BACK_BUDGET_S = 3.0
_LISTING_BUDGET_S = 7.0
_EXAMPLES = 3
_DIRTY_FOR_S = 60  # the kernel writes dirty pages back after about 30 s


def list_files(job: ListFiles, channel: Channel) -> None:
    channel.progress(_DOING)
    root = os.path.realpath(job.folder)
    suffixes = SUFFIXES[job.kind]
    hint = (
        f"give --data a folder of {job.kind} ({', '.join(suffixes)}), with or without subfolders."
    )
    walk = Walk(root, suffixes, random.Random(job.seed), hint)
    found = walk.sample(_LISTING_BUDGET_S, lambda detail: channel.progress(_DOING, detail))
    sample = without_label_files(found, root)
    left_out = left_out_by(walk, root, found.file_count - sample.file_count)
    if not sample.files:
        raise InputError(f"{job.folder} holds no {job.kind}{_instead(left_out)}.", hint)

    paths = [path for path, _ in sample.files]
    if not (statuses := some_statuses(paths)):  # a folder that may be listed, and not entered
        raise nothing_readable(paths[0])
    if any(status.st_ctime > time.time() - _DIRTY_FOR_S for status in statuses):
        _write_back(paths, channel)
    dataset = Dataset(
        path=root,
        kind=job.kind,
        generated=False,
        file_count=sample.file_count,
        fully_listed=sample.is_whole,
        class_count=len(sample.class_names),
        mean_file_bytes=statistics.fmean(status.st_size for status in statuses),
        ignored_count=walk.ignored_count,
        left_out=left_out,
        is_all_labels=is_all_labels(sample, root),
    )
    if job.spot_checks:
        dataset = _spot_checked(dataset, paths, channel)
    labels = {name: label for label, name in enumerate(sample.class_names)}
    channel.send(FilesListed(dataset, Files(paths, [labels[name] for _, name in sample.files])))


def _instead(left_out: LeftOut) -> str:
    others = [
        units.count(files.file_count, f"{files.suffix or 'other'} file")
        for files in left_out.other_files[:_EXAMPLES]
    ]
    if left_out.broken_link_count:
        others.append(units.count(left_out.broken_link_count, "broken symlink"))
    others += [f"the unreadable folder {folder}" for folder in left_out.closed_folder_examples]
    return f", only {units.series(others)}" if others else ""


def _spot_checked(dataset: Dataset, paths: list[str], channel: Channel) -> Dataset:
    from iopath_bench.data.worker.spot_check import unreadable_share  # it loads NumPy and PIL

    share, bad = unreadable_share(paths, dataset.kind, lambda: channel.progress(_DOING))
    examples = tuple(os.path.relpath(path, dataset.path) for path in sorted(bad)[:_EXAMPLES])
    return replace(dataset, unreadable_fraction=share, unreadable_examples=examples)


def _write_back(paths: list[str], channel: Channel) -> None:
    """Pages that are still dirty cannot be evicted, and would pass for a fast disk."""
    deadline = time.monotonic() + _WRITE_BACK_BUDGET_S
    for path in paths:
        channel.progress("waiting for new files to reach the disk")
        with suppress(OSError), open(path, "rb") as file:
            os.fdatasync(file.fileno())
        if time.monotonic() > deadline:
            return
