"""Opens a few of a dataset's files before any trial: the loaders skip bad ones, or stop at them."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from PIL import Image

from iopath_bench.data.record import DataKind
from iopath_bench.data.reference.contract import nothing_decodes
from iopath_bench.data.worker.lost_files import nothing_readable
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable

_MAX_CHECKED, _MIN_CHECKED = 64, 8
_BUDGET_S = 1.0


def _decode_image(path: str) -> None:
    with Image.open(path) as image:
        image.draft("RGB", (1, 1))  # a JPEG is still read to its end, at a fraction of the cost
        image.load()


_PARSERS: dict[DataKind, Callable[[str], object]] = {
    "images": _decode_image,
    "tokens": lambda _path: None,  # any bytes are tokens
    "volumes": lambda path: np.load(path, mmap_mode="r"),
}


def unreadable_share(
    paths: list[str], kind: DataKind, on_progress: Callable[[], None]
) -> tuple[float, list[str]]:
    """Of the files or of their bytes, whichever is more; and the bad files that were met."""
    sizes: dict[str, int] = {}
    bad: list[str] = []
    reason, deadline = None, time.monotonic() + _BUDGET_S
    for path in paths[:_MAX_CHECKED]:
        on_progress()
        sizes[path] = 0
        with suppress(OSError):
            sizes[path] = os.path.getsize(path)
        if not _has_content(path):
            bad.append(path)
            continue
        try:
            _PARSERS[kind](path)
        except BAD_FILE as error:
            bad.append(path)
            reason = why_unreadable(error)
        if not bad and len(sizes) >= _MIN_CHECKED and time.monotonic() > deadline:
            break
    if len(bad) == len(sizes) and reason is None:
        raise nothing_readable(paths[0])
    if len(bad) == len(sizes) and kind == "images":
        raise nothing_decodes(reason)
    by_bytes = sum(sizes[path] for path in bad) / max(1, sum(sizes.values()))
    return max(len(bad) / len(sizes), by_bytes), bad


def _has_content(path: str) -> bool:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return bool(file.read(1))
    return False
