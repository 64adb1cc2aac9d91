import io
from statistics import fmean

import pytest
from PIL import Image

from iopath_bench.data.formats.images import make_jpeg


def test_pictures_are_varied_and_as_large_as_imagenets():
    pictures = [make_jpeg(index) for index in range(200)]
    sizes = [Image.open(io.BytesIO(picture)).size for picture in pictures]
    assert fmean(map(len, pictures)) == pytest.approx(110_000, rel=0.1)
    assert fmean(width * height for width, height in sizes) == pytest.approx(195_000, rel=0.1)
    assert len(set(sizes)) >= 8
    assert len(set(pictures)) == 200
    assert make_jpeg(7) == pictures[7]
