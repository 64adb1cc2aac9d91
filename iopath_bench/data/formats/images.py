"""One image in each file. The synthetic ones match ImageNet's in size and in cost to decode."""

import io
from functools import cache
from typing import BinaryIO

import numpy as np
from PIL import Image

from iopath_bench.data.formats import Format, Layout, Synthetic

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
_CLASS_COUNT = 64
_TEXTURE_SIDE = 1024
# Width, height and share. Most of ImageNet is 500 pixels on its long side.
_SHAPES = (
    (500, 375, 0.42),
    (500, 333, 0.20),
    (375, 500, 0.11),
    (333, 500, 0.07),
    (500, 500, 0.04),
    (400, 300, 0.05),
    (250, 200, 0.04),
    (640, 480, 0.05),
    (1000, 750, 0.02),
)
# A photograph's amplitude falls about as 1/frequency. Flat colour would decode too fast, and
# white noise too slowly.
_SPECTRUM_SLOPES = (1.15, 1.3, 1.45)


def _describe(file: BinaryIO) -> Layout:
    with Image.open(file) as image:
        image.draft("RGB", (1, 1))  # a JPEG is still read to its end, at a fraction of the cost
        image.load()
    return Layout(sample_count=1)


@cache
def _texture(slope: float) -> Image.Image:
    rng = np.random.default_rng(0)
    rows, columns = np.fft.fftfreq(_TEXTURE_SIDE), np.fft.rfftfreq(_TEXTURE_SIDE)
    frequency = np.maximum(np.hypot(rows[:, None], columns), 1 / _TEXTURE_SIDE)

    def plane(falloff: float, contrast: float) -> Image.Image:
        phases = np.exp(2j * np.pi * rng.random(frequency.shape))
        field = np.fft.irfft2(phases / frequency**falloff)
        return Image.fromarray(np.clip(128 + contrast * field / field.std(), 0, 255).astype("u1"))

    # As in photographs, colour varies less than brightness.
    return Image.merge("YCbCr", [plane(slope, 50), plane(slope, 12), plane(slope, 12)])


def make_jpeg(index: int) -> bytes:
    """The same index gives the same picture."""
    rng = np.random.default_rng(index)
    width, height, _ = _SHAPES[rng.choice(len(_SHAPES), p=[share for *_, share in _SHAPES])]
    left, top = int(rng.integers(_TEXTURE_SIDE - width)), int(rng.integers(_TEXTURE_SIDE - height))
    texture = _texture(_SPECTRUM_SLOPES[index % len(_SPECTRUM_SLOPES)])
    content = io.BytesIO()
    texture.crop((left, top, left + width, top + height)).save(
        content,
        "JPEG",
        quality=int(rng.integers(88, 97)),
        subsampling="4:4:4" if rng.random() < 0.85 else "4:2:0",
    )
    return content.getvalue()


def _synthetic_file(index: int) -> tuple[str, bytes]:
    return f"class{index % _CLASS_COUNT:02}/{index:06}.jpg", make_jpeg(index)


FORMAT = Format(
    suffixes=SUFFIXES,
    describe=_describe,
    # The file itself, so that the requests which reach storage are the decoder's own.
    readers={"images": lambda file, _size: iter([file])},
    synthetic=Synthetic(_synthetic_file, files_per_task=64),
)
