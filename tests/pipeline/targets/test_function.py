"""`--workload`, for real. Rates are left to the benchmarks."""

import os
import subprocess
from pathlib import Path

import pytest

from benchmarks.rigs.running import PROJECT, finish, wait_for_progress
from iopath_bench import MeasurementError, saturate

BRIEF, WORKLOADS = (Path(__file__).with_name(name) for name in ("brief.toml", "workloads.py"))
FILE_BYTES = 2**16


def command(function, *flags):
    return "saturate", "--workload", f"{WORKLOADS}:{function}", "--profile", BRIEF, *flags


def measure(function, profile=BRIEF, **flags):
    return saturate(workload=f"{WORKLOADS}:{function}", profile=profile, **flags)


def write_files(folder):
    (folder / "data").mkdir()
    for name in [*(f"data/{index}" for index in range(16)), "weights", "label"]:
        with (folder / name).open("wb") as file:
            file.write(os.urandom(1 if name == "label" else FILE_BYTES))
            os.fsync(file.fileno())
    return folder


def skip_unless_on_a_disk(medium):
    if medium != "local":
        pytest.skip("the temporary folder is not on a local disk")


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(write_files(tmp_path))


@pytest.fixture(scope="module")
def cold(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("cold"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return measure("files", cache="cold")


def test_the_ceiling_is_measured_and_not_estimated(cold):
    feed = cold.feed
    assert (cold.complete, feed.consumer, feed.starved_is_estimate) == (True, "cpu", False)
    assert feed.starved_fraction == 1 - feed.rate("delivered") / feed.rate("ceiling")
    frames = cold.frames()
    assert frames["steps"].query("trial == 'delivered'").wait_s.min() >= 0.02
    assert frames["host"].time_s.is_monotonic_increasing


def test_cold_reads_come_from_storage_in_every_epoch(cold):
    skip_unless_on_a_disk(cold.volume.medium)
    assert (cold.feed.cache, cold.feed.cold_reads) == ("cold", "from-storage")


def test_the_storage_stage_reads_the_loaders_files_and_not_the_steps(cold):
    stage = cold.feed.stages[0]
    assert (stage.name, Path(cold.volume.path).name) == ("storage", "data")
    assert stage.bytes_per_s == cold.feed.rate("storage") * FILE_BYTES
    assert stage.bytes_per_s / stage.samples_per_s == pytest.approx(cold.feed.stored_sample_bytes)
    assert 0 < cold.feed.stored_sample_bytes <= FILE_BYTES


def test_data_that_fits_is_judged_warm_with_its_first_epoch_beside_it(files):
    record = measure("files")
    skip_unless_on_a_disk(record.volume.medium)
    assert record.feed.cache == "warm"
    assert record.feed.first_epoch_samples_per_s == record.feed.rate("first-epoch") > 0
    assert record.feed.trial("delivered").evidence.storage_read_fraction < 0.1


def test_warming_the_cache_gives_up_on_an_epoch_that_does_not_end(files):
    record = measure("endless", cache="warm")
    assert (record.complete, record.feed.cache) == (True, None)


@pytest.mark.parametrize(
    ("function", "expected"),
    [("files_read_in_c", ("warm", "from-cache")), ("files_mapped_in_c", ("cold", "unknown"))],
)
def test_reads_that_cannot_be_seen_are_never_called_cold(files, function, expected):
    record = measure(function, cache="cold")
    skip_unless_on_a_disk(record.volume.medium)
    assert (record.feed.cache, record.feed.cold_reads) == expected


@pytest.mark.parametrize(
    ("function", "phrase"), [("no_files", "nothing to evict"), ("mapped", "is memory-mapped")]
)
def test_cold_reads_that_cannot_be_had_are_refused(files, function, phrase):
    with pytest.raises(MeasurementError, match=phrase):
        measure(function, cache="cold")


@pytest.mark.slow
def test_ranks_add_up_and_the_straggler_is_named(iopath, tmp_path):
    write_files(tmp_path)
    flags = "--gpus", 2, "--emulate", 10**4, "--cache", "warm", "--json"
    outcome = iopath(*command("slow_second_rank", *flags))
    feed = outcome.record["feed"]
    rates = {trial["name"]: trial["rank_samples_per_s"] for trial in feed["trials"]}
    assert {name: len(each) for name, each in rates.items()} == dict.fromkeys(
        ("ceiling", "delivered", "decode", "storage"), 2
    )
    assert feed["delivered_samples_per_s"] == sum(rates["delivered"])
    assert [rank["number"] for rank in feed["ranks"]] == [0, 1]
    assert outcome.finding("feed.straggler")["subject"] == "rank 1"


@pytest.mark.slow
def test_ranks_whose_steps_all_reduce_do_not_deadlock(iopath):
    record = iopath(*command("all_reducing", "--gpus", 2, "--json")).record
    assert (record["complete"], len(record["feed"]["ranks"])) == (True, 2)


@pytest.mark.slow
def test_no_rank_outlives_a_killed_iopath(iopath):
    process = iopath.start(*command("no_files", "--gpus", 2))
    wait_for_progress(process, "fed by the loader")
    assert len(iopath.processes()) >= 4
    process.kill()
    finish(process)  # the fixture fails the test if any process is left


def run_example(iopath, framework, *flags):
    workload = f"{PROJECT}/examples/{framework}_workload.py:build"
    return iopath("saturate", "--workload", workload, "--profile", BRIEF, "--json", *flags).record


@pytest.mark.slow
def test_an_image_folder_is_read_cold_by_workers_that_are_not_forked(iopath, images):
    iopath.plant("import multiprocessing; multiprocessing.set_start_method('forkserver')")
    iopath.environment["DATA"] = str(images)
    subprocess.run(["sync", *images.rglob("*.jpg")], check=True)
    record = run_example(iopath, "torch", "--cache", "cold")
    assert record["volume"]["path"] == str(images)
    skip_unless_on_a_disk(record["volume"]["medium"])
    assert record["feed"]["cold_reads"] == "from-storage"


@pytest.mark.slow
def test_a_tf_data_pipeline_that_reads_no_file_is_left_as_it_is(iopath):
    record = run_example(iopath, "tensorflow")
    assert (record["complete"], record["feed"]["cache"]) == (True, None)
    assert record["feed"]["ranks"][0]["training"]["loader"]["batch_size"] == 32


@pytest.mark.gpu
def test_the_gpus_link_and_copy_are_measured(iopath):
    record = run_example(iopath, "torch")
    [link] = [link for link in record["links"] if link["kind"] == "gpu"]
    assert (record["feed"]["consumer"], record["feed"]["gpu_address"]) == ("gpu", link["address"])
    assert record["feed"]["stages"][-1]["samples_per_s"] > 0
