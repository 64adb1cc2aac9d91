import re

import pytest

import iopath_bench
from benchmarks.rigs.running import PROJECT, QUICK
from benchmarks.rigs.watch_cases import JOBS
from tests.support.marks import slow

SLOW_LOADER = f"""
import sys, time
sys.path.insert(0, {str(JOBS)!r})
import parts

def build():
    options = parts.read_options()
    options.batches, options.start_ms, options.cpu_ms = 10, 400, 0
    return parts.make_loader(options), lambda batch: time.sleep(0.04)
"""
WITHOUT_A_FRAMEWORK = """
import time

class Loader:
    batch_size = 10
    def __iter__(self):
        while True:
            time.sleep(0.02)
            yield {"inputs": "text"}

def build():
    return Loader(), lambda batch: batch.pop("inputs") and time.sleep(0.02)

def loader_only():
    return Loader()

def nothing():
    pass

def empty():
    return [], print

def failing():
    return Loader(), lambda batch: batch["labels"]

if __name__ == "__main__":
    raise SystemExit
"""


@pytest.fixture
def job(tmp_path):
    (tmp_path / "job.py").write_text(WITHOUT_A_FRAMEWORK)
    return tmp_path / "job.py"


@pytest.mark.alone
def test_the_ceiling_is_the_steps_own_rate(job):
    record = iopath_bench.saturate(workload=f"{job}:build", profile=QUICK)
    feed = record.feed
    assert feed.ceiling_samples_per_s == pytest.approx(500, rel=0.15)
    assert feed.starved_fraction == pytest.approx(0.5, abs=0.08)
    assert (record.status, feed.starved_is_estimate, feed.bottleneck) == ("fail", False, "workers")
    frames = record.frames()
    steps = frames["steps"].query("trial == 'delivered'")
    assert steps.wait_s.median() == pytest.approx(0.02, rel=0.3)
    assert frames["host"].time_s.is_monotonic_increasing
    assert (len(frames["gpu"]), frames["gpu"].power_w.dtype) == (0, float)


@pytest.mark.alone
def test_with_no_step_an_emulated_one_consumes(iopath, job):
    workload = f"{job}:loader_only"
    outcome = iopath("saturate", "--workload", workload, "--emulate", 200, "--profile", QUICK)
    assert outcome.code == 0
    rates = re.match(r"FED +job.py:loader_only gets (\d+) of the (\d+) samples/s", outcome.stdout)
    assert list(map(int, rates.groups())) == pytest.approx([200, 200], rel=0.05)


@pytest.mark.alone
@pytest.mark.slow
def test_a_fix_is_predicted_and_tried(iopath, tmp_path):
    (tmp_path / "job.py").write_text(SLOW_LOADER)
    (tmp_path / "long.toml").write_text(
        f'extends = "{QUICK}"\n[saturate.timing]\ndelivered = {{ min_s = 2, max_s = 4 }}'
    )
    arguments = "--workload", "job.py:build", "--verify", "--profile", "long.toml", "--json"
    feed = iopath("saturate", *arguments).record["feed"]
    fix = feed["fixes"][0]
    assert (feed["bottleneck"], fix["id"]) == ("workers", "persistent-workers")
    assert fix["measured_samples_per_s"] > 1.5 * feed["delivered_samples_per_s"]
    assert fix["predicted_samples_per_s"] == pytest.approx(fix["measured_samples_per_s"], rel=0.2)


@pytest.mark.parametrize("example", ["torch_workload.py", slow("tensorflow_workload.py")])
def test_the_examples_run(iopath, tmp_path, example):
    # A cause needs more steps than a busy host fits into the quick window.
    (tmp_path / "long.toml").write_text(
        f'extends = "{QUICK}"\n[saturate.timing]\ndelivered = {{ min_s = 4, max_s = 6 }}'
    )
    workload = f"{PROJECT}/examples/{example}:build"
    outcome = iopath("saturate", "--workload", workload, "--profile", "long.toml", "--json")
    feed = outcome.record["feed"]
    assert (outcome.code, outcome.record["complete"]) == (1, True), outcome.stderr
    assert feed["bottleneck"] in ("workers", "cpu")
    assert feed["ranks"][0]["training"]["loader"]["batch_size"] == 32


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("job.py", "is not FILE.py:FUNCTION"),
        ("absent.py:build", "there is no file"),
        ("job.py:biuld", "did you mean build?"),
        ("job.py:nothing", "returned NoneType"),
        ("job.py:loader_only", "add --emulate"),
        ("job.py:empty", "gave no batch"),
        ("job.py:failing", "job.py, line 24, failed with KeyError: 'labels'."),
        ("job.py:build --batch-size 4", "--batch-size does not apply"),
        ("job.py:build --workers 4", "only on a DataLoader"),
        ("job.py:build --gpus 2", "watch -- torchrun"),
    ],
)
def test_a_wrong_workload_is_explained(iopath, job, arguments, phrase):
    iopath("saturate", "--workload", *arguments.split()).assert_error(2, phrase)
