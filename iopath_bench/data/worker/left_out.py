"""Sizes up what a walk passed over, and tells masks from the samples that they label."""

import os
import re
from dataclasses import replace
from statistics import fmean

from iopath_bench.data.record import LeftOut, OtherFiles
from iopath_bench.data.worker.walking import Sample, Walk, some_statuses

_SIZING_BUDGET_S = 0.2
_EXAMPLES = 3
_LABEL_NAME = re.compile(
    r"(?<![a-z])(masks?|labels?|annotations?|seg|segmentation[a-z]*|gt|gtfine|gtcoarse)(?![a-z])"
    r"|_y\.npy$",  # as MLPerf's 3D U-Net names them
    re.IGNORECASE,
)
# Stricter, as their size is no second witness: "scans_with_labels.h5" holds the samples too.
_ANNOTATION_NAME = re.compile(
    r"(/|\d[_-])(masks?|labels?|annotations?|gt|ground[_-]?truth)(?![a-z])", re.IGNORECASE
)
_MAX_LABEL_SIZE_FRACTION = 0.5


def is_all_labels(sample: Sample, root: str) -> bool:
    return all(_LABEL_NAME.search(path, len(root)) for path, _ in sample.files)


def without_label_files(sample: Sample, root: str) -> Sample:
    """A mask costs far less than its image, so counted as a sample it would flatter the rate.

    The name alone does not tell: one class of a set of faces may be called `mask`.
    """
    labels = {path for path, _ in sample.files if _LABEL_NAME.search(path, len(root))}
    kept = [file for file in sample.files if file[0] not in labels]
    if not labels or not kept:
        return sample
    label_bytes = _mean_bytes([path for path, _ in sample.files if path in labels])
    if label_bytes > _MAX_LABEL_SIZE_FRACTION * _mean_bytes([path for path, _ in kept]):
        return sample
    return replace(
        sample,
        files=kept,
        file_count=round(sample.file_count * len(kept) / len(sample.files)),
        class_names=list(dict.fromkeys(name for _, name in kept)),
    )


def left_out_by(walk: Walk, root: str, label_file_count: int) -> LeftOut:
    others = []
    for suffix, files in walk.other_files.items():
        if paths := [path for path in files.kept if not _ANNOTATION_NAME.search(path, len(root))]:
            count = round(files.count * len(paths) / len(files.kept))
            total_bytes = count * _mean_bytes(paths)
            others.append(OtherFiles(suffix=suffix, file_count=count, total_bytes=total_bytes))
    closed = sorted(walk.closed_folders.items())
    return LeftOut(
        other_files=tuple(sorted(others, key=lambda files: -files.total_bytes)),
        closed_folder_count=len(closed),
        closed_folder_fraction=len(closed) / max(1, len(closed) + walk.folders_with_files),
        closed_folder_examples=tuple(
            f"{os.path.relpath(path, root)} ({reason})" for path, reason in closed[:_EXAMPLES]
        ),
        broken_link_count=walk.broken_link_count,
        label_file_count=label_file_count,
    )


def _mean_bytes(paths: list[str]) -> float:
    return fmean([status.st_size for status in some_statuses(paths, _SIZING_BUDGET_S)] or [0])
