import random

import pytest
import torch
from PIL import Image


@pytest.fixture(autouse=True)
def one_thread():
    """Idle threads would spin for longer than these small images take."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """An ImageFolder of 96 small JPEGs, each of its own pixels."""
    folder, rng = tmp_path_factory.mktemp("images"), random.Random(0)
    for index in range(96):
        (path := folder / f"class{index % 3}/{index}.jpg").parent.mkdir(exist_ok=True)
        Image.frombytes("RGB", (40, 32), rng.randbytes(40 * 32 * 3)).save(path)
    return folder


@pytest.fixture(
    params=[
        pytest.param({"device": "cpu"}, id="cpu"),
        pytest.param({"device": "cuda", "decode": "cpu"}, id="cpu-to-gpu", marks=pytest.mark.gpu),
        pytest.param({"device": "cuda", "decode": "gpu"}, id="gpu", marks=pytest.mark.gpu),
    ]
)
def way(request):
    """Each way from a file to a batch, as ImageLoader's arguments."""
    return request.param


@pytest.fixture
def numbered(images):
    """Samples whose labels name them."""
    return [(path, index) for index, path in enumerate(sorted(images.rglob("*.jpg"))[:23])]
