"""Which samples come, and when."""

import json
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.datasets import ImageFolder

from iopath_bench import InputError
from iopath_bench.loaders import ImageLoader
from iopath_bench.loaders.images.order import Orders

RANK_SCRIPT = """
import json, pathlib, sys, torch.distributed
from iopath_bench.loaders import ImageLoader
torch.distributed.init_process_group("gloo")
paths = sorted(pathlib.Path(sys.argv[1]).rglob("*.jpg"))[:17]
seen = []
for _, labels in ImageLoader(zip(paths, range(17)), 4, size=8, device="cpu", workers=1):
    torch.distributed.barrier()  # as a step's gradients do, this hangs if a rank is a batch short
    seen += labels.tolist()
pathlib.Path(f"{torch.distributed.get_rank()}.json").write_text(json.dumps(seen))
"""


@pytest.fixture
def numbered(images):
    return [(path, index) for index, path in enumerate(sorted(images.rglob("*.jpg"))[:23])]


def epoch_of(loader):
    return tuple(torch.cat(parts).cpu() for parts in zip(*loader, strict=True))


@given(st.integers(0, 200), st.integers(2, 9), st.integers(1, 8), st.booleans())
def test_ranks_share_out_every_sample_once_in_as_many_batches(more, batch_size, ranks, drop_last):
    count = ranks + more
    fields = {"count": count, "batch_size": batch_size, "drop_last": drop_last, "seed": 1}
    shares = [Orders(**fields, shuffle=True, rank=rank, world_size=ranks) for rank in range(ranks)]
    batches = [[order.indices for order in share.of_epoch(3)] for share in shares]
    sizes = {len(batch) for own in batches for batch in own}
    seen = sorted(index for own in batches for batch in own for index in batch)
    assert {len(own) for own in batches} == {len(share) for share in shares} == {len(shares[0])}
    if drop_last:
        assert sizes <= {batch_size}
        assert len(set(seen)) == len(seen) > count - ranks * batch_size
    else:
        assert sizes <= set(range(1, batch_size + 1))
        assert seen == list(range(count))


def test_each_sample_comes_once_an_epoch_across_ranks_in_a_new_order(numbered, way):
    loaders = [
        ImageLoader(numbered, 4, size=8, workers=2, rank=rank, world_size=3, **way)
        for rank in range(3)
    ]
    first, second = ([epoch_of(loader)[1].tolist() for loader in loaders] for _ in range(2))
    for epoch in (first, second):
        assert sorted(label for own in epoch for label in own) == list(range(23))
    assert set(first[0]) != set(second[0])


@pytest.mark.slow
def test_torchruns_ranks_are_found_and_stay_in_step(images, tmp_path):
    (tmp_path / "train.py").write_text(RANK_SCRIPT)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*torchrun, "train.py", images], cwd=tmp_path, check=True, timeout=120)
    seen = [label for rank in "01" for label in json.loads((tmp_path / f"{rank}.json").read_text())]
    assert sorted(seen) == list(range(17))


def test_a_seed_and_an_epoch_fix_every_pixel_whatever_the_workers(numbered, way):
    def loader(**changes):
        return ImageLoader(numbered, **{"batch_size": 5, "size": 16, "workers": 0} | way | changes)

    state = torch.get_rng_state()
    running, resumed = loader(), loader(workers=2, batch_size=3)
    first, second = epoch_of(running), epoch_of(running)
    resumed.set_epoch(1)
    torch.testing.assert_close(epoch_of(resumed), second, atol=0, rtol=0)
    running.set_epoch(0)
    torch.testing.assert_close(epoch_of(running), first, atol=0, rtol=0)
    assert not torch.equal(first[0][first[1].argsort()], second[0][second[1].argsort()])
    assert not torch.equal(epoch_of(loader(seed=1))[1], first[1])
    assert torch.equal(torch.get_rng_state(), state)


def test_a_folders_classes_and_labels_are_image_folders(images):
    stock, loader = ImageFolder(images), ImageLoader(images, 50, train=False, size=8, device="cpu")
    assert (len(loader), len(loader.dataset)) == (2, len(stock))
    assert loader.dataset.class_to_idx == stock.class_to_idx
    assert epoch_of(loader)[1].tolist() == stock.targets


def test_too_few_samples_for_a_whole_batch_give_an_empty_epoch(numbered):
    assert list(ImageLoader(numbered, 64, drop_last=True, device="cpu")) == []


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        ({"source": "/no/such/folder"}, "cannot list"),
        ({"source": []}, "no samples"),
        ({"source": [("a.jpg", "cat")]}, "whole number"),
        ({"batch_size": 0}, "batch_size"),
        ({"size": 0}, "size must"),
        ({"workers": -1}, "workers"),
        ({"decode": "gpu"}, "needs an NVIDIA GPU"),
        ({"decode": "fast"}, "decode must"),
        ({"rank": 1}, "together"),
        ({"rank": 2, "world_size": 2}, "no rank 2"),
        ({"scale": (1, 0.1)}, "scale"),
        ({"train": False, "resize": 100}, "resize"),
        ({"std": (1, 0, 1)}, "std"),
        ({"dtype": torch.int32}, "dtype"),
        ({"on_error": "ignore"}, "on_error"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(wrong, said):
    with pytest.raises(InputError, match=said):
        ImageLoader(**{"source": [("a.jpg", 0)], "batch_size": 2, "device": "cpu"} | wrong)
