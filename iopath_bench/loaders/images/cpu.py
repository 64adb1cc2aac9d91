"""From a file's bytes to its crop, on the CPU."""

import io
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import simplejpeg
import torch
from PIL import Image
from torch.nn.functional import interpolate

from iopath_bench.loaders.images.crops import Crop
from iopath_bench.loaders.images.jpeg import check_for_damage, decode_checked, plain_jpeg

_ROWS_FOR_CHROMA = 2  # a subsampled row is blended with the one below it


def decode_crop(
    content: bytes, choose: Callable[[int, int], Crop], size: int, *, check: bool = False
) -> torch.Tensor:
    """As uint8 RGB, channels last. `choose` is given the image's height and width.

    Damage shows only at the end of the data, so `check` also decodes the rows below the crop.
    """
    if header := plain_jpeg(content):
        crop = choose(header.height, header.width)
        if check and (whole := decode_checked(content)) is not None:
            return _cropped(whole, crop, size)
        top = header.top_rows(content, crop.rows.start + crop.rows.length + _ROWS_FOR_CHROMA)
        with suppress(ValueError):  # PIL then has the last word on what is damaged
            return _cropped(simplejpeg.decode_jpeg(top, "RGB", strict=False), crop, size)
    return crop_picture(decode_picture(content, check=check), choose, size)


def decode_picture(content: bytes, *, check: bool) -> Image.Image:
    """As ImageFolder does."""
    picture = Image.open(io.BytesIO(content)).convert("RGB")
    if check:
        check_for_damage(content)
    return picture


def crop_picture(
    picture: Image.Image, choose: Callable[[int, int], Crop], size: int
) -> torch.Tensor:
    return _cropped(np.array(picture), choose(picture.height, picture.width), size)


def _cropped(image: np.ndarray, crop: Crop, size: int) -> torch.Tensor:
    rows, columns = crop.rows, crop.columns
    region = image[rows.start :, columns.start :][: rows.length, : columns.length]
    # torch has a vectorised port of PIL's filter, for uint8 with the channels last.
    resized = interpolate(
        torch.from_numpy(region)[None].permute(0, 3, 1, 2),
        (rows.resized, columns.resized),
        mode="bilinear",
        antialias=True,
    )
    shown = resized[..., rows.skip : rows.skip + size, columns.skip : columns.skip + size]
    return (shown.flip(3) if crop.is_flipped else shown)[0].permute(1, 2, 0)
