"""ImageLoader against torchvision's own transforms on PIL images, for the same crops."""

import io
import random

import pytest
import torch
from PIL import Image
from scipy.stats import ks_2samp
from torchvision import transforms
from torchvision.transforms import functional

from iopath_bench.data.formats.images import make_jpeg
from iopath_bench.loaders import ImageLoader
from iopath_bench.loaders.imagenet import MEAN, STD
from iopath_bench.loaders.images.crops import RandomCrops
from iopath_bench.loaders.images.loader import stages_of

SIZE = 64
SUBSAMPLED = {"420.jpg", "422.jpg", "restarts.jpg"}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    picture = Image.open(io.BytesIO(make_jpeg(0)))
    full = {"subsampling": 0, "quality": 92}
    sideways = Image.Exif()
    sideways[0x0112] = 6  # which ImageFolder ignores
    stripes = Image.frombytes("L", (900, 700), bytes([0, 254] * 450 * 700))
    for name, image, options in [
        ("444.jpg", picture, full),
        ("420.jpg", picture, {"subsampling": 2}),
        ("422.jpg", picture, {"subsampling": 1}),
        ("restarts.jpg", picture, {"restart_marker_rows": 1}),
        ("progressive.jpg", picture, {"progressive": True}),
        ("grey.jpg", picture.convert("L"), {}),
        ("cmyk.jpg", picture.convert("CMYK"), {}),
        ("rgb.jpg", picture, {"keep_rgb": True}),
        ("exif.jpg", picture, full | {"exif": sideways}),
        ("tiny.jpg", picture.resize((7, 9)), full),
        ("one-pixel.jpg", picture.resize((1, 1)), full),
        ("large.jpg", picture.resize((2500, 1900)), full),
        ("too-wide-for-nvjpeg.jpg", picture.resize((17000, 90)), full),
        ("aliasing-stripes.jpg", stripes, {"quality": 100}),
        ("alpha.png", picture.convert("RGBA"), {}),
        ("palette.png", picture.convert("P"), {}),
        ("png-inside.jpg", picture, {"format": "PNG"}),
        ("web.webp", picture, {}),
    ]:
        image.save(folder / name, **options)
    (folder / "trailing-bytes.jpg").write_bytes(make_jpeg(1) + b"\0\0\0")
    return [(path, label) for label, path in enumerate(sorted(folder.iterdir()))]


def assert_same_picture(image, expected, path, loader):
    normalised = functional.normalize(functional.to_tensor(expected), MEAN, STD)
    levels = 255 * torch.tensor(STD)[:, None, None] * (image.cpu() - normalised).abs()
    # nvJPEG repeats a subsampled colour where libjpeg blends it, and rounds in its own way.
    is_gpu = loader.decode == "gpu"
    mean, most = (
        (2, 20) if is_gpu and path.name in SUBSAMPLED else (0.6, 4) if is_gpu else (0.1, 2.1)
    )
    assert (levels.mean() < mean, levels.max() < most) == (True, True), (path.name, levels.max())


@pytest.mark.parametrize("channels_last", [False, True])
def test_training_pixels_are_the_stock_transforms_for_the_same_crops(kinds, way, channels_last):
    loader = ImageLoader(kinds, 8, size=SIZE, workers=0, seed=0, channels_last=channels_last, **way)
    reader, *_ = stages_of(loader, "cpu")
    layout, flips = torch.channels_last if channels_last else torch.contiguous_format, set()
    for epoch in range(2):
        for images, labels in loader:
            assert images.is_contiguous(memory_format=layout)
            for image, index in zip(images, labels.tolist(), strict=True):
                source = Image.open(kinds[index][0]).convert("RGB")
                rows, columns, is_flipped = reader.crop(epoch, index, source.height, source.width)
                window = (rows.start, columns.start, rows.length, columns.length)
                expected = functional.resized_crop(source, *window, [SIZE, SIZE])
                expected = functional.hflip(expected) if is_flipped else expected
                assert_same_picture(image, expected, kinds[index][0], loader)
                flips.add(is_flipped)
    assert flips == {False, True}


def test_evaluation_pixels_are_resize_and_centre_crop_in_order(kinds, way):
    stock = transforms.Compose([transforms.Resize(73), transforms.CenterCrop(SIZE)])
    loader = ImageLoader(kinds, 100, train=False, size=SIZE, workers=0, **way)
    [(images, labels)] = loader
    assert labels.tolist() == list(range(len(kinds)))
    for image, (path, _) in zip(images, kinds, strict=True):
        assert_same_picture(image, stock(Image.open(path).convert("RGB")), path, loader)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16])
def test_other_types_hold_the_same_picture(kinds, way, dtype):
    plain = {"size": SIZE, "workers": 0, "seed": 0, "mean": (0, 0, 0), "std": (1 / 255,) * 3} | way
    [(exact, _)] = ImageLoader(kinds[:8], 8, **plain)
    [(images, _)] = ImageLoader(kinds[:8], 8, dtype=dtype, **plain)
    assert images.dtype == dtype
    torch.testing.assert_close(images.float(), exact, atol=0.51, rtol=0)


@pytest.mark.gpu
def test_a_batch_of_large_images_is_decoded_in_bounded_memory(tmp_path):
    Image.new("RGB", (6000, 4000), (200, 30, 90)).save(tmp_path / "photo.jpg")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    photos = [(tmp_path / "photo.jpg", 0)] * 32  # 2.3 GB once decoded
    [(images, _)] = ImageLoader(photos, 32, decode="gpu", workers=0, dtype=torch.uint8)
    assert (images.cpu() - torch.tensor([200, 30, 90])[:, None, None]).abs().max() <= 2
    assert torch.cuda.max_memory_allocated() - before < 400e6


@pytest.mark.parametrize(("height", "width"), [(375, 500), (40, 900)])
def test_crops_are_spread_as_torchvisions_are(height, width):
    torch.manual_seed(0)
    rng, crops, blank = random.Random(0), RandomCrops(size=SIZE), torch.empty(3, height, width)
    stock = transforms.RandomResizedCrop.get_params
    theirs = [stock(blank, crops.scale, crops.ratio) for _ in range(2000)]
    chosen = [crops.choose(height, width, rng) for _ in range(2000)]
    ours = [(r.start, c.start, r.length, c.length) for r, c, _ in chosen]
    for one, other in zip(zip(*ours, strict=True), zip(*theirs, strict=True), strict=True):
        assert ks_2samp(one, other).pvalue > 0.001
