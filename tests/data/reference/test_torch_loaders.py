import dataclasses
import itertools

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from iopath_bench.data.reference import (
    torch_fast,
    torch_memmap,
    torch_stock,
    torch_tokens,
    torch_uint8,
    torch_volumes,
    torch_webdataset,
)
from iopath_bench.data.reference.contract import Request
from iopath_bench.models.catalog import find_model
from iopath_bench.models.frameworks.torch import Trainer

COLOURS = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]


def request_for(paths, **changes):
    fields = {"cold": True, "batch_size": 6, "workers": 0, "input_size": 32, "seed": 0}
    labels = range(len(paths))
    return Request(paths=list(map(str, paths)), labels=labels, for_gpu=False, **fields | changes)


@pytest.fixture
def plain_colours(tmp_path):
    paths = [tmp_path / name for name in ("0.jpg", "1.png", "2.jpg")]
    for path, colour in zip(paths, COLOURS, strict=True):
        Image.new("RGB", (120, 90), colour).save(path)
    return request_for(paths)


def test_a_full_dev_shm_is_an_error_and_no_hang(plain_colours, monkeypatch):
    def no_room(_storage):
        raise RuntimeError("unable to allocate shared memory")

    # Only the labels are shared this way: the images are stacked there.
    monkeypatch.setattr(torch.UntypedStorage, "_share_fd_cpu_", no_room)
    with pytest.raises(RuntimeError, match="shared memory"):
        first_batch(torch_stock, dataclasses.replace(plain_colours, workers=1))


def first_batch(loader, request):
    with loader.open_batches(request) as batches:
        return next(batches.iterator)


@pytest.mark.parametrize("loader", [torch_uint8, torch_fast, torch_webdataset])
def test_the_step_gets_the_stock_loaders_values_with_the_right_labels(
    loader, plain_colours, tmp_path
):
    request = plain_colours
    if hasattr(loader, "pack"):
        loader.pack(request, [str(tmp_path / "shard")], 6)
        request = dataclasses.replace(request, paths=[str(tmp_path / "shard")])
    trainer = Trainer(find_model("mobilenet-v3-small"), use_gpu=False)
    stock_images, stock_labels = first_batch(torch_stock, plain_colours)
    expected = dict(zip(stock_labels.tolist(), stock_images, strict=True))
    images, labels = trainer.to_device(first_batch(loader, request))
    for image, label in zip(images, labels.tolist(), strict=True):
        torch.testing.assert_close(image, expected[label], atol=0.04, rtol=0)


def test_the_mapped_cache_holds_the_images(plain_colours, tmp_path):
    torch_memmap.pack(plain_colours, [str(tmp_path / "cache")], 6)
    request = dataclasses.replace(plain_colours, paths=[str(tmp_path / "cache")])
    images, labels = first_batch(torch_memmap, request)
    assert images.shape == (6, 32, 32, 3)
    np.testing.assert_allclose(images[:, 9, 9], [COLOURS[label] for label in labels], atol=3)


def test_a_sixth_of_the_tokens_are_masked_and_only_those_are_predicted(tmp_path):
    np.full(64 * 512, 777, np.uint16).tofile(tmp_path / "0.bin")
    ids, targets = first_batch(torch_tokens, request_for([tmp_path / "0.bin"], input_size=512))
    assert torch.equal(ids != 777, targets == 777)
    assert (targets == 777).float().mean() == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("name", ["bert-base", "unet3d"])
def test_a_step_on_other_kinds_of_data_trains(name, tmp_path):
    np.arange(4096, dtype=np.uint16).tofile(tmp_path / "0.bin")
    np.save(tmp_path / "0.npy", np.random.default_rng(0).random((40, 40, 40), np.float32))
    loader, file = (torch_tokens, "0.bin") if name == "bert-base" else (torch_volumes, "0.npy")
    trainer = Trainer(replace(find_model(name), input_size=32), use_gpu=False)
    batch = trainer.to_device(first_batch(loader, request_for([tmp_path / file], batch_size=2)))
    [weights] = itertools.islice(trainer._train.module.parameters(), 1)
    before = weights.detach().clone()
    trainer.step(batch)
    assert weights.isfinite().all()
    assert not torch.equal(weights, before)
