"""Sizes up what a walk passed over, and tells masks from the samples that they label."""

import re
from statistics import fmean

from iopath_bench.data.record import LeftOut, OtherFiles
from iopath_bench.data.worker.walking import Walk, some_sizes, suffix_of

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


def is_named_as_a_label(path: str, root: str) -> bool:
    return bool(_LABEL_NAME.search(path, len(root)))


def without_label_files(paths: list[str], root: str) -> list[str]:
    """A mask costs far less than its image, so counted as a sample it would flatter the rate.

    The name alone does not tell: one class of a set of faces may be called `mask`.
    """
    labels = dict.fromkeys(path for path in paths if is_named_as_a_label(path, root))
    rest = [path for path in paths if path not in labels]
    if labels and rest and _mean_bytes([*labels]) <= _MAX_LABEL_SIZE_FRACTION * _mean_bytes(rest):
        return rest
    return paths


def left_out_by(walk: Walk, chosen_format: str, label_file_count: int) -> LeftOut:
    other_formats = {
        suffix_of(files.kept[0]): files
        for name, files in walk.found.items()
        if files.kept and name != chosen_format
    }
    others = []
    for suffix, files in (walk.other_files | other_formats).items():
        if paths := [one for one in files.kept if not _ANNOTATION_NAME.search(one, len(walk.root))]:
            count = round(files.count * len(paths) / len(files.kept))
            total_bytes = count * _mean_bytes(paths)
            others.append(OtherFiles(suffix=suffix, file_count=count, total_bytes=total_bytes))
    folders = [f"{walk.relative(path)} ({why})" for path, why in walk.unreadable_folders.items()]
    folder_count = len(folders) + len(walk.folders_with_files)
    return LeftOut(
        other_files=tuple(sorted(others, key=lambda files: -files.total_bytes)),
        unreadable_folder_count=len(folders),
        unreadable_folder_fraction=len(folders) / max(1, folder_count),
        unreadable_folders=tuple(sorted(folders)[:_EXAMPLES]),
        broken_link_count=walk.broken_link_count,
        label_file_count=label_file_count,
    )


def _mean_bytes(paths: list[str]) -> float:
    return fmean(some_sizes(paths, _SIZING_BUDGET_S))
