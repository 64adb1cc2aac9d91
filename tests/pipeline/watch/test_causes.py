import json
import subprocess

import pytest

import iopath_bench
from benchmarks.rigs import absent_nvml
from benchmarks.rigs.watch_cases import CASES, job_command, run_case


def marked(case):
    needs_root = case.faults.keys() - {"gpu", "ranks", "cpus"}
    marks = [pytest.mark.root] * bool(needs_root) + [pytest.mark.slow] * case.is_slow
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [marked(case) for case in CASES if case.in_ci])
@pytest.mark.alone
def test_a_planted_fault_gets_its_cause(case, iopath):
    outcome = run_case(case, iopath)
    feed = outcome.record["feed"]
    assert outcome.code == 0, outcome.stderr
    assert case.is_right(outcome.record), (feed["bottleneck"], outcome.record["findings"])
    assert (feed["ceiling_samples_per_s"], feed["starved_is_estimate"]) == (None, True)
    if case.finding == "feed.straggler":
        assert outcome.finding("feed.straggler")["subject"] == "rank 1"
    if case.finding == "job.host-syncs":
        assert ".item() at plain.py:" in outcome.finding("job.host-syncs")["message"]


def test_phases_are_told_apart_and_losses_do_not_change(iopath, tmp_path):
    command = job_command(
        "plain", "--batches 15 --step-ms 30 --persistent --evaluate --save --seconds 2.5"
    )
    alone = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    outcome = iopath("watch", "--out", "run.json", "--trace", "trace.json", "--", *command)
    losses, watched = alone.stdout.split(), outcome.stdout.split()
    steps = min(len(losses), len(watched))
    assert steps > 15
    assert losses[:steps] == watched[:steps]
    record = iopath_bench.load_record(tmp_path / "run.json")
    [training] = record.feed.trainings
    phases = {"start-up", "steady", "epoch-boundary", "checkpoint", "evaluation"}
    assert training.phases_s.keys() == phases
    assert training.checkpoints == (len(watched) - 1) // 15
    assert all(phase.replace("epoch-", "epoch ") in outcome.stderr for phase in phases)
    spans = record.frames()["spans"]
    assert spans[spans.phase != "evaluation"].samples.sum() == 20 * len(watched)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"step", "wait", "checkpoint", "job"} <= {one["name"] for one in events}


@pytest.mark.alone
def test_a_running_job_is_judged_from_outside_and_goes_on(iopath):
    gpu = absent_nvml.plant(iopath)
    command = job_command("plain", f"--workers 1 --cpu-ms 15 --seconds 60 --gpu {gpu}")
    with subprocess.Popen([command[0], "-u", *command[1:]], stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            outcome = iopath("watch", "--pid", job.pid, "--duration", "4s", "--json")
            assert job.poll() is None
        finally:
            job.terminate()
    feed = outcome.record["feed"]
    assert (outcome.code, feed["delivered_samples_per_s"]) == (1, None)
    assert feed["bottleneck"] in ("workers", "cpu")  # the tests' own load can fill the other core
    assert feed["starved_fraction"] == pytest.approx(2 / 3, abs=0.15)
    assert feed["workers"][0]["use"]["cpu_s"] > 2


def test_the_node_is_shown_on_one_screen(iopath):
    absent_nvml.plant(iopath)
    outcome = iopath("watch", "--duration", "1.2")
    assert outcome.code == 0
    assert outcome.stderr.count("NODE") == 2
    for phrase in ("% idle", "available", "3b:00.0", "Gen4 x16", "2 GB/s", "5 MB/s"):
        assert phrase in outcome.stdout
