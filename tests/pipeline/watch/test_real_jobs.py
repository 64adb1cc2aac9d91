"""One real run for each way of watching. They test what is seen: the watch lab scores verdicts."""

import json
import os
import signal
import subprocess
import sys

import pytest

import iopath_bench
from benchmarks.rigs import absent_nvml, faults
from benchmarks.rigs.running import PROJECT
from benchmarks.rigs.watch_cases import SLOW_RANK, Case, run_case, write_files

JOBS = PROJECT / "tests/jobs"
BARE = [sys.executable, JOBS / "bare.py"]


def watch(iopath, *command):
    (iopath.folder / "profile.toml").write_text("[watch]\nprobe_storage = false")
    outcome = iopath("watch", "--profile", "profile.toml", "--out", "run.json", "--", *command)
    assert outcome.code == 0, outcome.stderr
    return iopath_bench.load_record(iopath.folder / "run.json")


def test_a_torch_job_gets_a_verdict_and_prints_what_it_would_have(iopath, tmp_path):
    command = [sys.executable, JOBS / "seeded.py"]
    alone = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    outcome = iopath("watch", "--out", "run.json", "--trace", "trace.json", "--", *command)
    assert "ZeroDivisionError" in alone.stderr
    assert (outcome.code, outcome.stdout) == (1, alone.stdout)
    assert outcome.stderr.startswith(f"{alone.stderr}STARVED")
    record = iopath_bench.load_record(tmp_path / "run.json")
    assert (record.feed.ceiling_samples_per_s, record.feed.starved_is_estimate) == (None, True)
    [training] = record.feed.trainings
    phases = {"start-up", "steady", "epoch-boundary", "checkpoint", "evaluation"}
    assert (training.phases_s.keys(), training.checkpoints) == (phases, 2)
    assert all(phase.replace("epoch-", "epoch ") in outcome.stderr for phase in phases)
    spans = record.frames()["spans"]
    assert spans[spans.phase != "evaluation"].samples.sum() == 120
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"step", "wait", "checkpoint", "job"} <= {one["name"] for one in events}


def test_each_rank_gets_its_own_worker_gpu_and_lines(iopath):
    cpu, gpu = min(os.sched_getaffinity(0)), absent_nvml.plant(iopath)
    flags = f"--batches 30 --slow-rank 1 --sleep-ms 100 --step-ms 100 --gpu {gpu}"
    record = watch(iopath, "taskset", "-c", cpu, *BARE, *flags.split())
    fed, starved = record.feed.ranks
    assert (fed.number, fed.gpu_address) == (0, absent_nvml.ADDRESS)
    assert (starved.number, starved.gpu_address) == (1, None)
    assert fed.training.wait_s < starved.training.wait_s
    assert (fed.training.places[0].method, fed.training.places[0].where[:8]) == ("item", "bare.py:")
    assert {worker.rank_pid for worker in record.feed.workers} == {fed.pid, starved.pid}
    assert all(worker.memory for worker in record.feed.workers)
    assert record.machine.allowed_cpus == [cpu]


@pytest.mark.root
def test_the_jobs_own_limits_and_the_files_that_it_waits_for_are_seen(iopath, tmp_path):
    with (
        faults.loop_disk(tmp_path, 50_000_000) as disk,
        faults.io_cap(disk, rbps=1_000_000) as capped,
        faults.cpu_quota(0.8) as limited,
    ):
        files = write_files(disk.path / "files")
        record = watch(iopath, *capped, *limited, *BARE, "--batches", 30, "--files", files)
    [limit], [rank] = record.feed.io_limits, record.feed.ranks
    assert (limit.device, limit.read_bytes_per_s) == (disk.name, 1_000_000)
    assert (record.machine.cpu_quota_cores, record.volume.path) == (0.8, str(files))
    assert record.feed.throttled_s is not None
    assert min(rank.workers.blocked_s, rank.workers.storage_bytes) > 0


@pytest.mark.root
def test_a_wait_to_open_a_file_on_fuse_is_seen(iopath, tmp_path):
    with faults.slow_mount(tmp_path, write_files(tmp_path / "files"), open_s=0.1) as mount:
        record = watch(iopath, *BARE, "--batches", 25, "--files", mount.path)
    assert record.feed.ranks[0].workers.opening_s > 0


def test_a_running_job_is_seen_from_outside_and_goes_on(iopath):
    flags = f"--slow-rank 0 --sleep-ms 200 --step-ms 1 --gpu {absent_nvml.plant(iopath)}".split()
    with subprocess.Popen([*BARE, *flags], stdout=subprocess.PIPE, start_new_session=True) as job:
        try:
            job.stdout.readline()
            feed = iopath("watch", "--pid", job.pid, "--duration", "1.5s", "--json").record["feed"]
            assert job.poll() is None
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    [rank], [worker] = feed["ranks"], feed["workers"]
    assert (rank["training"], feed["delivered_samples_per_s"]) == (None, None)
    assert (rank["gpu_address"], worker["rank_pid"]) == (absent_nvml.ADDRESS, rank["pid"])
    assert rank["gpu_idle_fraction"] > 0.5


def test_the_node_is_shown_on_one_screen(iopath):
    absent_nvml.plant(iopath)
    outcome = iopath("watch", "--duration", "0.3")
    assert (outcome.code, "NODE" in outcome.stderr) == (0, True)
    for phrase in ("% idle", "available", "3b:00.0", "Gen4 x16", "2 GB/s", "5 MB/s"):
        assert phrase in outcome.stdout


def ranks_of(iopath, script, flags, **planted):
    outcome = run_case(Case(script, flags, "", faults=planted), iopath)
    assert outcome.code == 0, outcome.stderr
    return outcome.record["feed"]["ranks"]


@pytest.mark.slow
def test_torchruns_ranks_are_numbered_and_each_is_timed(iopath):
    ranks = ranks_of(iopath, "plain", f"{SLOW_RANK} --step-ms 1 --seconds 4", ranks=2)
    assert [rank["number"] for rank in ranks] == [0, 1]
    assert ranks[0]["training"]["steady_wait_s"] < ranks[1]["training"]["steady_wait_s"]


@pytest.mark.slow
def test_lightnings_training_validation_and_saves_are_told_apart(iopath):
    [rank] = ranks_of(iopath, "with_lightning", "--workers 0 --batches 8 --step-ms 5 --seconds 4")
    assert rank["training"]["phases_s"].keys() >= {"steady", "evaluation", "checkpoint"}


@pytest.mark.slow
def test_kerass_training_validation_and_saves_are_told_apart(iopath):
    flags = "--evaluate --save --python-map --batches 8 --step-ms 20 --seconds 4"
    [training] = [rank["training"] for rank in ranks_of(iopath, "with_keras", flags)]
    assert training["phases_s"].keys() >= {"steady", "evaluation", "checkpoint"}
    loader = training["loader"]
    assert (loader["workers"], loader["batch_size"], loader["calls_python"]) == (2, 20, True)
    assert training["python_fraction"] is not None
