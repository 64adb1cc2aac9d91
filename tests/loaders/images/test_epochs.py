"""Which samples come, and when."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.datasets import ImageFolder

from iopath_bench import InputError
from iopath_bench.loaders import ImageLoader
from iopath_bench.loaders.images.sampling import BatchSampler


def epoch_of(loader):
    return tuple(torch.cat(parts).cpu() for parts in zip(*loader, strict=True))


@given(st.integers(0, 200), st.integers(2, 9), st.integers(1, 8), st.booleans())
def test_ranks_share_out_every_sample_once_in_as_many_batches(more, batch_size, ranks, drop_last):
    count = ranks + more
    fields = {"count": count, "batch_size": batch_size, "drop_last": drop_last, "seed": 1}
    shares = [
        BatchSampler(**fields, shuffle=True, rank=rank, world_size=ranks) for rank in range(ranks)
    ]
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
    assert first[0] != second[0]


def test_torchs_seed_fixes_the_order_and_the_crops_as_it_does_a_dataloaders(numbered):
    def build():
        return ImageLoader(numbered, 23, size=8, workers=0, device="cpu")

    def seeded(seed, loader):
        torch.manual_seed(seed)
        epochs = [epoch_of(loader) for _ in range(2)]
        return [(labels.tolist(), images[labels.argsort()].tolist()) for images, labels in epochs]

    reused = build()
    one, other = seeded(1, reused), seeded(2, build())
    assert one == seeded(1, build()) == seeded(1, reused)
    assert other == seeded(2, reused)
    for first, second in [(one[0], other[0]), (one[0], one[1])]:
        assert first[0] != second[0]
        assert first[1] != second[1]
    assert epoch_of(build())[1].tolist() != epoch_of(build())[1].tolist()


def test_loops_that_are_always_left_early_get_new_batches(numbered):
    loader = ImageLoader(numbered, 8, size=8, workers=0, device="cpu")
    assert len({tuple(next(iter(loader))[1].tolist()) for _ in range(4)}) == 4


def test_a_look_at_a_batch_after_set_epoch_repeats_no_epoch(numbered):
    loader = ImageLoader(numbered, 8, size=8, workers=0, device="cpu")
    loader.set_epoch(0)
    next(iter(loader))
    first = epoch_of(loader)[1].tolist()
    loader.set_epoch(1)
    assert epoch_of(loader)[1].tolist() != first


def test_a_seed_and_an_epoch_fix_every_pixel_whatever_the_workers(numbered, way):
    def loader(**changes):
        options = {"batch_size": 5, "size": 16, "workers": 0, "seed": 0}
        return ImageLoader(numbered, **options | way | changes)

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
        ({"source": [("a.jpg", "cat")]}, "integer label"),
        ({"batch_size": 0}, "batch_size"),
        ({"seed": -1}, "seed"),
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
