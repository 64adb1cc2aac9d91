"""Loaders, fixes, ranks and other kinds of data, through the whole command."""

import json
import shutil
import socket
import sys

import pytest
from PIL import Image

from benchmarks.rigs.running import QUICK, finish, wait_for_progress
from iopath_bench import Listener, saturate
from tests.support.images import write_untidy_folder
from tests.support.marks import slow

SATURATE = ["saturate", "--profile", QUICK, "--json"]
SLOW_SECOND_RANK = """
import os, time
evict, delay_s = os.posix_fadvise, 0.4 if os.environ.get("RANK") == "1" else 0.1
if "iopath_bench.process" in __import__("sys").orig_argv:
    os.posix_fadvise = lambda *arguments: (time.sleep(delay_s), evict(*arguments))
"""


def trial_of(record, name):
    return next(trial for trial in record["feed"]["trials"] if trial["name"] == name)


def test_every_prediction_is_on_record_before_its_fix_is_tried(images, tmp_path):
    snapshots = []

    class Watcher(Listener):
        def checkpoint(self, record):
            snapshots.append(record.feed.fixes)

    options = {"data": images, "scratch": tmp_path, "cache": "cold", "profile": QUICK}
    record = saturate(emulate=20_000, verify=True, listener=Watcher(), **options)
    before = next(filter(None, snapshots))
    tried = {fix.id: fix for fix in record.feed.fixes if fix.measured_samples_per_s}
    assert not any(fix.measured_samples_per_s for fix in before)
    assert [f.predicted_range for f in before] == [f.predicted_range for f in record.feed.fixes]
    assert tried["loader-memmap"].measured_samples_per_s > record.feed.delivered_samples_per_s
    assert not list(tmp_path.glob("iopath-run-*"))


@pytest.mark.parametrize(
    ("framework", "loader"),
    [("torch", "webdataset"), slow("torch", "memmap"), slow("tensorflow", "tfrecord")],
)
def test_a_packed_loader_reads_its_shards_from_storage(iopath, images, framework, loader):
    job = ["--framework", framework, "--loader", loader, "--data", images, "--cache", "cold"]
    outcome = iopath(*SATURATE, *job, "--emulate", 20_000)
    assert (outcome.code, outcome.record["feed"]["loader"]) == (1, loader)
    if outcome.record["volume"]["medium"] == "local":
        assert trial_of(outcome.record, "delivered")["evidence"]["storage_read_fraction"] > 0.7


def test_a_packed_loader_is_refused_a_scratch_folder_inside_the_data(iopath, images):
    job = ["--loader", "webdataset", "--data", images, "--scratch", images / "x", "--emulate", 10]
    iopath(*SATURATE, *job).assert_error(3, "inside the dataset", "--scratch")


@pytest.mark.slow
def test_a_few_huge_images_are_named_as_a_slow_tail(iopath, images, tmp_path):
    shutil.copytree(images, tmp_path / "data")
    Image.effect_noise((4000, 4000), 50).convert("RGB").save(tmp_path / "data/huge.jpg")
    outcome = iopath(*SATURATE, "--data", "data", "--emulate", 20_000)
    assert "huge.jpg" in outcome.finding("host.slow-tail")["message"]


@pytest.mark.parametrize(
    ("model", "sample_bytes"), [("bert-base", 1024), slow("unet3d", 78_643_328)]
)
def test_other_kinds_of_data_are_generated_and_fed(iopath, model, sample_bytes):
    feed = iopath(*SATURATE, "--model", model, "--emulate", 2, "--batch-size", 1).record["feed"]
    if feed["cold_reads"] == "from-memory":
        pytest.skip("the temporary folder is on tmpfs")
    storage = feed["stages"][0]
    assert (feed["bottleneck"], feed["cache"]) == ("none", "cold")
    assert storage["bytes_per_s"] / storage["samples_per_s"] == pytest.approx(sample_bytes)


@pytest.mark.alone
@pytest.mark.slow
def test_rates_are_totals_over_ranks_and_the_straggler_is_named(iopath, images):
    iopath.plant(SLOW_SECOND_RANK)
    job = ["--data", images, "--cache", "cold", "--batch-size", 2, "--emulate", 10]
    outcome = iopath(*SATURATE, *job, "--gpus", 2)
    feed = outcome.record["feed"]
    # Each has two workers: the first rank's supply 20 samples/s, and the second's 5.
    rates = trial_of(outcome.record, "delivered")["rank_samples_per_s"]
    assert rates == pytest.approx([10, 5], rel=0.15)
    assert feed["ceiling_samples_per_s"] == pytest.approx(20, rel=0.05)
    assert feed["delivered_samples_per_s"] == pytest.approx(sum(rates))
    assert outcome.finding("feed.straggler")["subject"] == "rank 1"


def test_no_rank_outlives_a_killed_iopath(iopath, images):
    process = iopath.start(*SATURATE, "--data", images, "--emulate", 40, "--gpus", 2)
    wait_for_progress(process, "timing decoding")
    assert len(iopath.processes()) >= 4
    process.kill()
    finish(process)  # the fixture fails the test if any process is left


@pytest.mark.slow
def test_nodes_under_torchrun_measure_together(iopath, images, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = f"-m torch.distributed.run --nproc-per-node 2 --master-port {port} --no-python"
    each = 'exec "$@" --out "node$RANK.json"'
    iopath.wrapper = [sys.executable, *launcher.split(), "sh", "-c", each, "sh"]
    job = ["--data", images, "--batch-size", 2, "--workers", 1, "--emulate", 10, "--gpus", 1]
    outcome = iopath("saturate", "--profile", QUICK, *job)
    assert outcome.code == 0, outcome.stderr
    one, other = (json.loads((tmp_path / f"node{n}.json").read_text())["feed"] for n in (0, 1))
    assert (one["node_count"], one["rank_count"]) == (2, 2)
    assert one["delivered_samples_per_s"] == other["delivered_samples_per_s"]
    assert one["delivered_samples_per_s"] == pytest.approx(20, rel=0.1)


def test_the_gpu_loader_is_refused_without_a_real_gpu(iopath, images):
    outcome = iopath(*SATURATE, "--loader", "gpu", "--data", images, "--emulate", 10)
    outcome.assert_error(2, "real GPU", "--loader fast")


@pytest.mark.gpu
def test_the_gpu_loader_is_measured_on_an_untidy_folder(iopath, tmp_path):
    folder = write_untidy_folder(tmp_path / "data")
    job = ["--model", "resnet18", "--loader", "gpu", "--data", folder, "--workers", 2]
    feed = iopath(*SATURATE, *job, "--batch-size", 32).record["feed"]
    assert feed["delivered_samples_per_s"] > 0
    assert feed["dataset"]["unreadable_count"] == 2
    assert feed["stages"][2] == {"name": "copy", "samples_per_s": None, "bytes_per_s": None}
