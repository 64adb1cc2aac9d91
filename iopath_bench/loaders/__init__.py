"""Input pipelines. `ImageLoader` is for users' own training; the rest exist to be measured.

Each of those is one module, and `contract.LoaderModule` says what it provides.
"""

from typing import TYPE_CHECKING, Any

from iopath_bench.core.errors import CorruptImageError

if TYPE_CHECKING:
    from iopath_bench.loaders.images.loader import ImageLoader

__all__ = ["CorruptImageError", "ImageLoader"]


def __getattr__(name: str) -> Any:
    """On first use, as torch must not share a process with the tf.data pipelines here."""
    if name != "ImageLoader":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from iopath_bench.loaders.images.loader import ImageLoader

    return ImageLoader
