import io
import itertools
import mmap
import os
from importlib import import_module

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from iopath_bench.core.errors import InputError
from iopath_bench.data.catalog import loaders_for, loaders_reading
from iopath_bench.data.formats import Format, Layout, all_formats
from iopath_bench.data.messages import Files
from iopath_bench.data.reference import contract
from iopath_bench.data.reference.contract import Request, load_loader
from iopath_bench.data.worker.packing import packed
from iopath_bench.loaders import ImageLoader
from iopath_bench.loaders.imagenet import MEAN, STD
from iopath_bench.models.catalog import find_model
from iopath_bench.models.frameworks.torch import Trainer
from tests.support.channels import Inbox

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding and encoding")

COLOURS = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
IMAGE_LOADERS = loaders_for("images", "torch")
ON_THE_CPU = [name for name, entry in IMAGE_LOADERS.items() if not entry.decodes_on_gpu]
BACKWARDS = Format(
    suffixes=(),
    describe=lambda _file: Layout(1),
    readers={"images": lambda file, _size: iter([io.BytesIO(file.read()[::-1])])},
)


def request_for(paths, format="images", **changes):
    files = Files(list(map(str, paths)), list(range(len(paths))), format)
    fields = {"cold": True, "batch_size": 6, "workers": 0, "input_size": 32, "for_gpu": False}
    return Request(files=files, seed=0, **fields | changes)


@pytest.fixture(autouse=True)
def plain_imports(monkeypatch):
    """`import_heavy` would search this whole process for garbage at each loader."""
    monkeypatch.setattr(contract, "import_heavy", import_module)


def loader(name="stock", kind="images"):
    return load_loader(name, loaders_for(kind, "torch")[name])


def first_batch(loader, request):
    with loader.open_batches(request) as batches:
        return next(batches.iterator)


@pytest.fixture
def plain_colours(tmp_path):
    paths = [tmp_path / name for name in ("0.jpg", "1.png", "2.jpg")]
    for path, colour in zip(paths, COLOURS, strict=True):
        Image.new("RGB", (120, 90), colour).save(path)
    return paths


@pytest.fixture(scope="module")
def trainer():
    return Trainer(find_model("mobilenet-v3-small"), use_gpu=False)


def assert_normalised_colours(images, labels):
    expected = (np.array(COLOURS)[labels.cpu()] / 255 - MEAN) / STD
    assert images.shape == (6, 3, 32, 32)
    np.testing.assert_allclose(images[:, :, 9, 9].cpu(), expected, atol=0.06)


@pytest.mark.parametrize("format", ["images", "backwards"])
@pytest.mark.parametrize("name", ON_THE_CPU)
def test_the_step_gets_normalised_pixels_with_their_labels(
    name, format, plain_colours, trainer, monkeypatch
):
    monkeypatch.setitem(all_formats(), "backwards", BACKWARDS)
    for path in plain_colours if format == "backwards" else ():
        path.write_bytes(path.read_bytes()[::-1])
    request = request_for(plain_colours, format)
    if IMAGE_LOADERS[name].is_packed:
        with packed(loader(name), request, None, Inbox()) as of_shards:
            batch = first_batch(loader(name), of_shards)
    else:
        batch = first_batch(loader(name), request)
    assert_normalised_colours(*trainer.to_device(batch))


@pytest.mark.parametrize("name", ["stock", "uint8", "fast", "gpu"])
def test_timing_a_batchs_cost_reads_each_file_once_in_order(name, plain_colours, monkeypatch):
    evicted = []
    monkeypatch.setattr(os, "posix_fadvise", lambda fd, *_: evicted.append(os.fstat(fd).st_ino))
    loader(name).batch_maker(request_for(plain_colours))()
    assert evicted == [path.stat().st_ino for path in plain_colours] * 2


@pytest.mark.parametrize("name", ["uint8", "fast"])
def test_timing_a_batchs_cost_copies_its_pixels_once_as_a_worker_does(
    name, plain_colours, monkeypatch
):
    make, stacked, maps = loader(name).batch_maker(request_for(plain_colours)), [], []
    stack, new_map = torch.stack, mmap.mmap
    monkeypatch.setattr(torch, "stack", lambda *a, **k: stacked.append(stack(*a, **k)))
    monkeypatch.setattr(mmap, "mmap", lambda *a: maps.append(new_map(*a)) or maps[-1])
    make()
    [batch] = stacked
    assert batch.data_ptr() == torch.frombuffer(maps[0], dtype=torch.uint8).data_ptr()


def test_fast_loops_over_the_image_loader_that_users_import(plain_colours, monkeypatch):
    batch = torch.zeros(6, 3, 32, 32), torch.full((6,), 77)
    monkeypatch.setattr(ImageLoader, "__iter__", lambda _: iter([batch]))
    assert first_batch(loader("fast"), request_for(plain_colours))[1] is batch[1]


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("name", ["stock", "fast"])
def test_a_bad_file_is_named_and_adds_nothing_to_the_rate(name, plain_colours, monkeypatch):
    plain_colours[1].write_bytes(b"<html>")
    opened = []
    monkeypatch.setattr(os, "posix_fadvise", lambda *_: opened.append(None))
    with loader(name).open_batches(request_for(plain_colours)) as batches:
        labels = torch.cat([labels for _, labels in itertools.islice(batches.iterator, 20)])
        assert batches.unreadable() == [1]
        assert [cost > 0 for cost in batches.sample_cpu_s()] == [True, False, True]
    assert (len(labels), set(labels.tolist())) == (120, {0, 2})
    assert len(opened) > 150  # about a third of them are the bad one


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("name", ["stock", "fast"])
def test_only_bad_files_are_an_error_and_no_hang(name, tmp_path):
    (tmp_path / "0.jpg").write_bytes(b"<html>")
    with pytest.raises(InputError, match="none of the images can be decoded"):
        first_batch(loader(name), request_for([tmp_path / "0.jpg"]))


def test_a_full_dev_shm_is_an_error_and_no_hang(plain_colours, monkeypatch):
    def no_room(_storage):
        raise RuntimeError("unable to allocate shared memory")

    # Only the labels are shared this way: the images are stacked there.
    monkeypatch.setattr(torch.UntypedStorage, "_share_fd_cpu_", no_room)
    with pytest.raises(RuntimeError, match="shared memory"):
        first_batch(loader(), request_for(plain_colours, workers=1))


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["fast", "gpu"])
def test_image_loader_delivers_on_the_gpu(name, plain_colours):
    images, labels = first_batch(loader(name), request_for(plain_colours, for_gpu=True, workers=2))
    assert images.is_cuda
    assert_normalised_colours(images, labels)


@pytest.mark.gpu
def test_fast_gives_pinned_batches_to_time_the_copy_with(plain_colours):
    request = request_for(plain_colours, for_gpu=True, stays_on_host=True)
    pixels, labels = first_batch(loader("fast"), request)
    assert pixels.is_pinned()
    np.testing.assert_allclose(pixels[:, 9, 9], np.array(COLOURS)[labels], atol=3)


@pytest.mark.gpu
def test_the_gpus_decoder_runs_alone(plain_colours):
    with loader("gpu").open_decoder(request_for(plain_colours, for_gpu=True)) as decode:
        for batch in (decode(), decode()):
            assert_normalised_colours(batch.images, batch.labels)


def test_a_loader_of_loose_files_is_refused_for_shards():
    with pytest.raises(InputError, match="one sample in each file") as raised:
        loaders_reading("stream", IMAGE_LOADERS, "fast")
    assert raised.value.hint == "use --loader stock or uint8."


def test_a_sixth_of_the_tokens_are_masked_and_only_those_are_predicted(tmp_path):
    np.full(64 * 512, 777, np.uint16).tofile(tmp_path / "0.bin")
    request = request_for([tmp_path / "0.bin"], "tokens", input_size=512)
    ids, targets = first_batch(loader(kind="tokens"), request)
    assert torch.equal(ids != 777, targets == 777)
    assert (targets == 777).float().mean() == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize(
    ("kind", "format", "said"),
    [("tokens", "tokens", "too short"), ("volumes", "npy", r"shape \(2, 3\).*at least 512")],
)
def test_files_too_small_for_the_model_are_named(tmp_path, kind, format, said):
    np.save(tmp_path / "0.npy", np.zeros((2, 3)))
    with pytest.raises(InputError, match=rf"0\.npy.*{said}"):
        first_batch(loader(kind=kind), request_for([tmp_path / "0.npy"], format, input_size=512))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bert-base", "unet3d"])
def test_a_step_on_other_kinds_of_data_trains(name, tmp_path):
    np.arange(4096, dtype=np.uint16).tofile(tmp_path / "0.tokens")
    np.save(tmp_path / "0.npy", np.random.default_rng(0).random((40, 40, 40), np.float32))
    model, format = find_model(name), "tokens" if name == "bert-base" else "npy"
    request = request_for([tmp_path / f"0.{format}"], format, batch_size=2)
    options = model.options | ({"num_hidden_layers": 1} if format == "tokens" else {})
    trainer = Trainer(replace(model, input_size=32, options=options), use_gpu=False)
    batch = trainer.to_device(first_batch(loader(kind=model.data), request))
    weights = next(trainer._train.module.parameters())
    before = weights.detach().clone()
    trainer.step(batch)
    assert weights.isfinite().all()
    assert not torch.equal(weights, before)
