"""Runs that would slow each other take turns, and no others do."""

import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace

import pytest

from benchmarks.rigs.running import PROJECT, finish, wait_for_progress
from iopath_bench import Listener, MeasurementError, audit
from iopath_bench.system import turns
from iopath_bench.system.record.machine import Gpu
from iopath_bench.system.run import Run
from iopath_bench.system.turns import taking_turn
from tests.support.feeds import machine
from tests.support.records import record
from tests.support.storage import profile_with

HOLD = """
import sys
from tests.system.test_turns import turn
with turn(**{load}):
    print("holding", flush=True)
    sys.stdin.read()
"""
CORES, GPU = {"all_cores": True}, {"gpus": True}
RANK = {"WORLD_SIZE": "2", "MASTER_ADDR": "localhost"}
TASK = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_NODELIST": "n1", "SLURM_JOB_ID": "5"}


def turn(card="0000:01:00.0", **load):
    gpus = [Gpu(address=one, name=None, memory_bytes=None) for one in (card, "0000:09:00.0")]
    run = Run(record("bench", machine=machine(gpus=gpus)), Listener(), 0)
    return taking_turn(run, max_wait_s=0, **load)


@contextmanager
def other_run(load, **environment):
    """It is killed at the end."""
    with subprocess.Popen(
        [sys.executable, "-c", HOLD.format(load=load)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=PROJECT,
        env=os.environ | environment,
    ) as process:
        assert process.stdout.readline() == b"holding\n"
        yield process
        process.kill()


def must_wait(**load):
    try:
        with turn(**load):
            return False
    except MeasurementError:
        return True


def test_a_disk_is_waited_for_until_its_run_is_killed(tmp_path):
    (tmp_path / "link").symlink_to(PROJECT / "docs")
    with other_run({"folder": str(PROJECT)}):
        assert must_wait(folder=tmp_path / "link/not-made-yet")
        assert must_wait(**CORES)
        assert not must_wait(folder="/dev/shm")
        assert not must_wait(**GPU)
    assert not must_wait(folder=PROJECT, **CORES)


def test_only_the_same_card_is_waited_for(monkeypatch):
    with other_run(GPU, CUDA_VISIBLE_DEVICES="0"):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        assert must_wait(**GPU)
        assert not must_wait(card="0000:02:00.0", **GPU)  # as in another of Slurm's jobs
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
        assert not must_wait(**GPU)


def test_only_the_same_cores_are_waited_for():
    first, *rest = allowed = sorted(os.sched_getaffinity(0))
    if not rest:
        pytest.skip("needs two cores")
    with other_run(CORES) as other:
        os.sched_setaffinity(other.pid, [first])
        assert must_wait(**GPU)
        os.sched_setaffinity(0, rest)
        try:
            assert not must_wait(**CORES)
        finally:
            os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("job", "other_job"), [(RANK, {"MASTER_PORT": "1"}), (TASK, {"SLURM_JOB_ID": "6"})]
)
def test_the_ranks_of_one_job_run_together(monkeypatch, job, other_job):
    with other_run(CORES, **job):
        for changes, waits in ((job, False), (other_job, True)):
            for name, value in changes.items():
                monkeypatch.setenv(name, value)
            assert must_wait(**CORES) == waits


def test_a_run_with_its_own_state_folder_is_apart(tmp_path):
    with other_run(CORES, XDG_STATE_HOME=str(tmp_path / "apart")):
        assert not must_wait(**CORES)


def test_storage_waits_and_then_measures_while_other_commands_go_on(iopath, tmp_path):
    with other_run({"folder": str(tmp_path)}) as other:
        profile = profile_with(tmp_path, ["latency"])
        process = iopath.start("storage", ".", "--profile", profile, "--json")
        wait_for_progress(process, f"waiting for iopath bench (process {other.pid})")
        assert "waiting" not in iopath("watch", "--", "true").stderr
        assert not list(tmp_path.glob("iopath-run-*/data"))
    outcome = finish(process)
    assert (outcome.code, outcome.record["storage"][0]["complete"]) == (0, True)


def test_an_audit_waits_within_its_time_and_gives_no_verdict_on_a_busy_disk(tmp_path, monkeypatch):
    seconds = count(step=5)
    monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=seconds.__next__, sleep=float))
    skipped = ("devices", "links", "copy", "gpu-health", "feed", "host")
    with other_run({"folder": str(tmp_path)}) as other:
        result = audit(scratch=tmp_path, skip=skipped)
    assert (result.status, result.storage) == ("unknown", [])
    assert 5 < next(seconds) < result.settings["audit"]["time_limit_s"]
    assert f"(process {other.pid}) was still using the same disk" in str(result.findings)
