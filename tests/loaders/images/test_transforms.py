"""The user's own transforms, against what a DataLoader makes of them."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset, get_worker_info
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from benchmarks.rigs.images import write_images
from iopath_bench import InputError
from iopath_bench.loaders import CorruptImageError, ImageLoader

RAW = {"train": False, "size": 16, "mean": (0, 0, 0), "std": (1, 1, 1), "workers": 0}
CROP = [transforms.Resize(20), transforms.CenterCrop(12)]
TO_TENSOR = [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("few"), 6)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


class Relabelled(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], 100 + index


class WithPaths(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


class FirstFour(ImageFolder):
    def __len__(self):
        return 4


class Chosen(ImageFolder):
    indices = (5, 0, 5)

    def __len__(self):
        return len(self.indices)

    def __getitem__(self, index):
        return super().__getitem__(self.indices[index])


class Oversampled(Chosen):
    indices = (*range(6), 0, 0, 1)


class Batched(ImageFolder):
    def __getitems__(self, indices):
        return [(self[index][0], 7) for index in indices]


def two_views(picture):
    view = transforms.Compose(CROP + TO_TENSOR)(picture)
    return [view, view[:, :5]]


DATASETS = {
    "v1": lambda root: ImageFolder(root, transforms.Compose(CROP + TO_TENSOR)),
    "v2-uint8": lambda root: ImageFolder(root, v2.Compose([v2.ToImage(), v2.Resize((9, 7))])),
    "array": lambda root: ImageFolder(root, lambda picture: np.array(picture.resize((5, 5)))),
    "two-views": lambda root: ImageFolder(root, two_views, lambda y: {"hot": torch.eye(3)[y]}),
    "subclass": lambda root: Relabelled(root, transforms.Compose(CROP + TO_TENSOR)),
    "shorter": lambda root: FirstFour(root, transforms.Compose(CROP + TO_TENSOR)),
    "chosen": lambda root: Chosen(root, transforms.Compose(CROP + TO_TENSOR)),
    "oversampled": lambda root: Oversampled(root, transforms.Compose(CROP + TO_TENSOR)),
    "own-loader": lambda root: ImageFolder(
        root, transforms.Compose([*CROP, TO_TENSOR[0]]), loader=lambda p: Image.open(p).convert("L")
    ),
}


@pytest.mark.parametrize("kind", DATASETS)
@pytest.mark.parametrize("workers", [0, 1])
def test_tensors_are_a_dataloaders_bit_for_bit(folder, kind, workers, device):
    dataset = DATASETS[kind](folder)
    ours = list(ImageLoader(dataset, 4, shuffle=False, workers=workers, device=device))
    stock = list(map(tuple, DataLoader(dataset, 4)))
    torch.testing.assert_close(ours, stock, atol=0, rtol=0, check_device=False)


def test_a_pil_image_is_then_cropped_and_normalised(folder, device):
    dataset = ImageFolder(folder, transforms.Grayscale(3), lambda label: label + 100)
    [(images, labels)] = ImageLoader(dataset, 6, device=device, **RAW)
    assert labels.tolist() == [100, 100, 101, 101, 102, 102]
    assert images.shape == (6, 3, 16, 16)
    assert torch.equal(images[:, 0], images[:, 1])


@pytest.mark.parametrize("crop", [transforms.Compose(CROP), torch.nn.Sequential(*CROP)])
def test_a_pil_image_that_the_transform_cropped_is_not_cropped_again(folder, device, crop):
    with pytest.warns(UserWarning, match="has a crop.*: size had no effect") as warned:
        [(images, _)] = ImageLoader(folder, 6, transform=crop, device=device, **RAW)
    assert [one.filename for one in warned if "has a crop" in str(one.message)] == [__file__]
    [(expected, _)] = DataLoader(ImageFolder(folder, transforms.Compose([*CROP, TO_TENSOR[0]])), 6)
    torch.testing.assert_close(images.cpu(), expected)


def test_a_target_transform_alone_leaves_the_images_and_their_decoder(folder, way):
    dataset = ImageFolder(folder, target_transform=lambda label: label / 2)
    loader = ImageLoader(dataset, 6, **RAW | way)
    [(images, labels)], [(expected, _)] = loader, ImageLoader(folder, 6, **RAW | way)
    assert labels.tolist() == [0, 0, 0.5, 0.5, 1, 1]
    assert torch.equal(images, expected)
    assert loader.decode == way.get("decode", "cpu")


def test_each_sample_gets_its_own_draw_before_it_is_normalised(folder):
    same = [(next(folder.rglob("*.jpg")), 0)] * 4
    options = {"train": False, "size": 16, "workers": 0, "device": "cpu"}
    [(plain, _)] = ImageLoader(same, 4, **options)
    [(slight, _)] = ImageLoader(same, 4, transform=transforms.ColorJitter(0.01), **options)
    [(strong, _)] = ImageLoader(same, 4, transform=transforms.ColorJitter(0.5), seed=0, **options)
    torch.testing.assert_close(slight, plain, atol=0.08, rtol=0)
    assert len({image.sum().item() for image in strong}) == 4


def test_a_seed_fixes_every_generators_draws_whatever_the_workers(folder):
    def draws(*_picture):
        return torch.tensor([random.random(), np.random.rand(), torch.rand(()).item()])

    def two_epochs(batch_size, workers):
        options = {"transform": draws, "seed": 3, "workers": workers, "device": "cpu"}
        loader = ImageLoader(folder, batch_size, **options)
        return torch.cat([images for _ in range(2) for images, _ in loader])

    def draws_after(work):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        work()
        return draws().tolist()

    assert torch.equal(two_epochs(4, 0), two_epochs(3, 2))
    assert len(two_epochs(4, 0).unique()) == 2 * 6 * 3
    assert draws_after(lambda: two_epochs(4, 0)) == draws_after(lambda: None)


def test_a_transform_that_seeds_itself_from_its_worker_gets_new_seeds(folder):
    def seeds(rank):
        options = {"rank": rank, "world_size": 2, "seed": 0, "workers": 1, "device": "cpu"}
        loader = ImageLoader(folder, 3, transform=lambda _: get_worker_info().seed, **options)
        return [int(batch[0]) for _ in range(2) for batch, _ in loader]

    assert len({*seeds(0), *seeds(1)}) == 4


def test_samples_that_change_under_the_loader_are_not_ignored(folder):
    loader = ImageLoader(dataset := ImageFolder(folder), 6, **RAW)
    del dataset.samples[4:]
    with pytest.raises(InputError, match="has 4 samples, and the loader was built on 6"):
        list(loader)


def test_a_sample_that_a_subclass_cannot_read_is_not_blamed_on_another_file(folder):
    def read(path):
        if path == dataset.samples[0][0]:
            raise EOFError("no data left")  # as torch.load does, for an empty file
        return Image.open(path)

    loader = ImageLoader(dataset := Chosen(folder, loader=read), 3, on_error="skip", **RAW)
    with pytest.warns(UserWarning, match="skipped") as warned:
        [(_, labels)] = loader
    assert (labels.tolist(), loader.skipped) == ([2, 2], {"Chosen[1]": "no data left"})
    assert __file__ in {one.filename for one in warned}


def test_a_transform_that_is_changed_between_epochs_applies_at_once(folder):
    loader = ImageLoader(folder, 6, size=8, workers=1, device="cpu")
    sides = [images.shape[-1] for images, _ in loader]
    loader.dataset.transform = transforms.Compose([transforms.CenterCrop(4), TO_TENSOR[0]])
    with pytest.warns(UserWarning, match="size had no effect"):
        sides += [images.shape[-1] for images, _ in loader]
    loader.dataset.transform.transforms[0] = transforms.CenterCrop(6)
    sides += [images.shape[-1] for images, _ in loader]
    assert sides == [8, 4, 6]


def test_a_bug_in_a_transform_is_not_skipped_as_a_bad_file(folder):
    with pytest.raises(ValueError, match="invalid literal"):
        list(ImageLoader(folder, 6, transform=lambda _: int("x"), on_error="skip", **RAW))


def test_a_bad_file_is_still_named(folder, tmp_path):
    with pytest.raises(CorruptImageError, match=r"gone\.jpg"):
        list(ImageLoader([(tmp_path / "gone.jpg", 0)], 1, transform=transforms.Grayscale(), **RAW))


@pytest.mark.parametrize(
    ("build", "options", "said"),
    [
        (Batched, {}, r"cannot apply Batched\.__getitems__"),
        (lambda root: Subset(ImageFolder(root), [1]), {}, "cannot take a Subset"),
        (WithPaths, {}, "must return an image and a label"),
        (lambda root: ImageFolder(root, TO_TENSOR[0]), {}, "differ in shape"),
        (lambda root: ImageFolder(root, target_transform=str), {}, "tensors or numbers, not str"),
        (lambda root: ImageFolder(root, CROP[0]), {"transform": CROP[1]}, "Keep one"),
    ],
)
def test_what_cannot_be_applied_is_refused_by_name(folder, build, options, said):
    with pytest.raises(InputError, match=said):
        list(ImageLoader(build(folder), 6, **RAW | options))
