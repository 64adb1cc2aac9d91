"""Synthetic JPEGs that are as large as ImageNet's, and as costly to decode."""

import io
from functools import cache

import numpy as np
from PIL import Image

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
