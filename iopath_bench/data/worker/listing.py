"""Finds a dataset's format and files, and opens a few of them. It never writes there."""

import os
import time
from functools import partial
from statistics import fmean

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.data.formats import Format, formats_of
from iopath_bench.data.messages import Files, FilesListed, ListFiles
from iopath_bench.data.record import Dataset, LeftOut
from iopath_bench.data.reference.contract import nothing_decodes
from iopath_bench.data.sources import open_file, size_of, source_of
from iopath_bench.data.worker.left_out import is_named_as_a_label, left_out_by, without_label_files
from iopath_bench.data.worker.lost_files import nothing_readable
from iopath_bench.data.worker.walking import Walk, some_sizes
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.process.channel import Channel

_DOING = "listing the files"
_LISTING_BUDGET_S, _WRITE_BACK_BUDGET_S, _CHECKING_BUDGET_S = 7.0, 3.0, 1.0
_MIN_CHECKED, _MAX_CHECKED = 8, 64
_EXAMPLES = 3


def list_files(job: ListFiles, channel: Channel) -> None:
    channel.progress(_DOING)
    formats = formats_of(job.kind)
    suffixes = ", ".join(suffix for one in formats.values() for suffix in one.suffixes)
    hint = f"give --data a folder of {job.kind} ({suffixes}), with or without subfolders."
    walk = Walk(job.folder, {name: one.suffixes for name, one in formats.items()}, job.seed)
    walk.run(_LISTING_BUDGET_S, partial(channel.progress, _DOING), hint)
    name, found = max(walk.found.items(), key=lambda group: group[1].count)
    paths = without_label_files(found.kept, walk.root)
    file_count = round(found.count * len(paths) / max(1, len(found.kept)))
    left_out = left_out_by(walk, name, found.count - file_count)
    if not paths:
        raise InputError(f"{job.folder} holds no {job.kind}{_instead(left_out)}.", hint)
    if not any(sizes := some_sizes(paths)):  # also where a folder may be listed, and not entered
        raise nothing_readable(paths[0])
    _write_back(paths, channel)

    # A class is a folder right under the root. The sample of files may miss the smallest.
    folders = [path.rpartition("/")[0] for path in paths]
    all_folders = folders if left_out.label_file_count else walk.folders_with_files
    class_of = {folder: walk.relative(folder).partition("/")[0] for folder in all_folders}
    label_of = {one: label for label, one in enumerate(sorted(set(class_of.values())))}
    dataset = Dataset(
        path=walk.root,
        kind=job.kind,
        format=name,
        generated=False,
        file_count=file_count,
        fully_listed=walk.is_complete,
        class_count=len(label_of),
        mean_file_bytes=fmean(sizes),
        ignored_count=walk.ignored_count,
        left_out=left_out,
        is_all_labels=all(is_named_as_a_label(path, walk.root) for path in paths),
    )
    if job.spot_checks:
        dataset = _spot_checked(dataset, formats[name], paths, channel)
    files = Files(paths, [label_of[class_of[folder]] for folder in folders], name)
    channel.send(FilesListed(dataset, files, formats[name].shard_pattern))


def _instead(left_out: LeftOut) -> str:
    others = [
        units.count(files.file_count, f"{files.suffix or 'other'} file")
        for files in left_out.other_files[:_EXAMPLES]
    ]
    if left_out.broken_link_count:
        others.append(units.count(left_out.broken_link_count, "broken symlink"))
    others += [f"the unreadable folder {folder}" for folder in left_out.unreadable_folders]
    return f", only {units.series(others)}" if others else ""


def _write_back(paths: list[str], channel: Channel) -> None:
    deadline = time.monotonic() + _WRITE_BACK_BUDGET_S
    for _ in source_of(paths[0]).write_back(paths):
        channel.progress("waiting for new files to reach the disk")
        if time.monotonic() > deadline:
            return


def _spot_checked(dataset: Dataset, format: Format, paths: list[str], channel: Channel) -> Dataset:
    """Before any trial, as the loaders skip bad files, or stop at them."""
    sizes: dict[str, int] = {}
    sample_counts: dict[str, int] = {}
    reason, deadline = None, time.monotonic() + _CHECKING_BUDGET_S
    for path in paths[:_MAX_CHECKED]:
        channel.progress(_DOING)
        sizes[path], has_content = size_of(path), False
        try:
            with open_file(path) as file:
                if has_content := bool(file.read(1)):
                    file.seek(0)
                    sample_counts[path] = format.describe(file).sample_count or 0
        except BAD_FILE as error:
            reason = why_unreadable(error) if has_content else reason
        if _MIN_CHECKED <= len(sizes) == len(sample_counts) and time.monotonic() > deadline:
            break
    if not sample_counts and reason is None:
        raise nothing_readable(paths[0])
    if not sample_counts and dataset.kind == "images":
        raise nothing_decodes(reason)
    bad = sorted(sizes.keys() - sample_counts)
    bad_bytes, all_bytes = sum(sizes[path] for path in bad), sum(sizes.values())
    if format.shard_pattern and (samples := sum(sample_counts.values())):
        dataset = replace(dataset, fixed_sample_bytes=max(1, (all_bytes - bad_bytes) // samples))
    return replace(
        dataset,
        unreadable_fraction=max(len(bad) / len(sizes), bad_bytes / max(1, all_bytes)),
        unreadable_examples=tuple(os.path.relpath(path, dataset.path) for path in bad[:_EXAMPLES]),
    )
