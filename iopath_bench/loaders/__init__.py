"""What users import into their own training."""

from typing import TYPE_CHECKING, Any

from iopath_bench.core.errors import CorruptImageError

if TYPE_CHECKING:
    from iopath_bench.loaders.images.loader import ImageLoader

__all__ = ["CorruptImageError", "ImageLoader"]


def __getattr__(name: str) -> Any:
    """On first use: the tf.data loaders import this package too, and must not load torch."""
    if name != "ImageLoader":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from iopath_bench.loaders.images.loader import ImageLoader

    return ImageLoader
