"""The reference loaders and the storage stage, as a worker opens them."""

import os
import shutil

import pytest

from benchmarks.rigs.running import QUICK
from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.profiles import load_profile
from iopath_bench.data.catalog import loaders_for
from iopath_bench.data.messages import Files
from iopath_bench.models.catalog import find_model
from iopath_bench.pipeline.messages import Data, Setup, TimeModel, TimeReads
from iopath_bench.pipeline.worker.reads import time_reads
from iopath_bench.pipeline.worker.supply import Supply, slow_tail
from tests.support.channels import Inbox

RUN = {"settings": load_profile(QUICK).saturate, "clock_origin_s": 0}


def cold_data(folder, scratch=None):
    paths = sorted(map(str, folder.rglob("*.jpg")))[:4]
    files = Files(paths, [0] * len(paths), "images")
    return Data(files=files, cache="cold", scratch=scratch, max_preloaded_bytes=10**6)


@pytest.mark.parametrize("loader", ["webdataset", "memmap"])
def test_a_packed_loader_reads_cold_shards_in_scratch_and_removes_them(
    images, tmp_path, monkeypatch, loader
):
    evicted, setup = [], Setup(loader=loader, workers=0, source="cold")
    monkeypatch.setattr("iopath_bench.data.worker.packing._SAMPLES_ON_DISK", 4)
    monkeypatch.setattr(
        os, "posix_fadvise", lambda file, *_: evicted.append(os.readlink(f"/proc/self/fd/{file}"))
    )
    job = TimeModel(
        **RUN,
        data=cold_data(images, str(tmp_path)),
        loaders=loaders_for("images", "torch"),
        setup=setup,
        batch_size=2,
        consumer="emulated",
        emulated_samples_per_s=1,
        cores=1,
        with_first_epoch=False,
    )
    with Supply(job, find_model("resnet50"), Inbox()).batches(setup) as (batches, _):
        assert len(next(batches.iterator)[0]) == 2
        assert set(evicted) == set(map(str, tmp_path.glob("*/shard-*"))) != set()
    assert not list(tmp_path.iterdir())


def test_files_that_vanish_under_the_readers_are_one_line(images, tmp_path):
    shutil.copytree(images / "class0", tmp_path / "data")
    job = TimeReads(**RUN, data=cold_data(tmp_path), pattern="whole", readers=1, sample_bytes=1)
    (tmp_path / "data").rename(tmp_path / "elsewhere")
    with pytest.raises(MeasurementError, match="files went away during the run"):
        time_reads(job, Inbox())


def test_a_few_huge_images_are_a_slow_tail():
    tail = slow_tail(["unread", *"abcdefghi", "huge"], [0, *[0.001] * 9, 0.091])
    assert tail.examples == ("huge",)
    assert (tail.sample_fraction, tail.time_fraction) == pytest.approx((0.1, 0.91))
