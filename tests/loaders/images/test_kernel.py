"""The GPU's kernel, in Triton's interpreter, so that it is checked with no GPU too."""

import importlib.util
import io

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor

from iopath_bench.data.formats.images import make_jpeg
from iopath_bench.loaders.images.cpu import decode_crop
from iopath_bench.loaders.images.crops import Crop, Span

SIZE = 20
CROPS = [
    Crop(Span(30, 90, SIZE), Span(7, 61, SIZE)),
    Crop(Span(100, 9, SIZE), Span(200, 13, SIZE), is_flipped=True),
    Crop(Span(0, 333, 100, 40), Span(0, 500, 150, 65)),
]


@pytest.fixture
def kernel(monkeypatch):
    """A copy of the module: Triton reads its setting as each kernel is defined."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("the compiled kernel is tested instead, and the interpreter would disturb it")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    spec = importlib.util.find_spec("iopath_bench.loaders.images.kernel")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_it_gives_the_cpus_pixels_in_the_right_slots(kernel):
    planes = pil_to_tensor(Image.open(io.BytesIO(make_jpeg(1)))).contiguous()
    sources = [np.full(3, value) for value in (planes.data_ptr(), *planes.stride()[:2])]
    batch, slots = torch.full((4, 3, SIZE, SIZE), -1.0), np.array([3, 0, 2])
    scaling = torch.tensor([[1.0, 2, 3], [4, 5, 6]])
    kernel.resample(*sources, np.array([crop.numbers() for crop in CROPS]), slots, batch, scaling)
    assert (batch[1] == -1).all()
    for slot, crop in zip(slots, CROPS, strict=True):
        levels = (batch[slot].permute(1, 2, 0) - scaling[1]) / scaling[0]
        expected = decode_crop(make_jpeg(1), lambda *_, crop=crop: crop, SIZE)
        torch.testing.assert_close(levels, expected.float(), atol=1.01, rtol=0)
