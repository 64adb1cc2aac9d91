"""`--workload` when it is verified, interrupted or wrong."""

import json
import signal
from pathlib import Path

import pytest

from benchmarks.rigs.running import finish, wait_for_progress
from iopath_bench import InputError, MeasurementError, saturate
from tests.support.marks import slow

BRIEF, WORKLOADS = (Path(__file__).with_name(name) for name in ("brief.toml", "workloads.py"))


def command(function, *flags):
    return "saturate", "--workload", f"{WORKLOADS}:{function}", "--profile", BRIEF, *flags


def measure(function, profile=BRIEF, **flags):
    return saturate(workload=f"{WORKLOADS}:{function}", profile=profile, **flags)


@pytest.mark.slow
def test_more_workers_are_predicted_and_tried(iopath):
    flags = "--emulate", 1000, "--workers", 1, "--verify", "--json"
    feed = iopath(*command("sleeping_workers", *flags)).record["feed"]
    [tried] = [fix for fix in feed["fixes"] if fix["measured_samples_per_s"]]
    assert (feed["ranks"][0]["training"]["loader"]["workers"], tried["id"]) == (1, "more-workers")


@pytest.mark.parametrize("number", [signal.SIGINT, slow(signal.SIGTERM)])
def test_an_interrupted_run_saves_what_it_measured(iopath, tmp_path, number):
    process = iopath.start("saturate", "--workload", f"{WORKLOADS}:no_files", "--out", "run.json")
    wait_for_progress(process, "fed by the loader")
    process.send_signal(number)
    outcome = finish(process)

    record = json.loads((tmp_path / "run.json").read_text())
    assert (outcome.code, outcome.stdout.split()[0]) == (130, "UNFINISHED")
    assert (record["status"], record["complete"]) == ("unknown", False)
    assert record["feed"]["ceiling_samples_per_s"] > 0
    assert record["feed"]["delivered_samples_per_s"] is None


@pytest.mark.parametrize(
    ("workload", "flags", "phrase"),
    [
        ("job.py", {}, "is not FILE.py:FUNCTION"),
        ("absent.py:build", {}, "there is no file"),
        (":no_flies", {}, "did you mean no_files?"),
        (":nothing", {}, "returned NoneType"),
        (":loader_only", {}, "add --emulate"),
        (":empty", {}, "gave no batch"),
        (":uncountable", {}, "how many samples"),
        (":failing", {}, "failed with KeyError: 'labels'."),
        (":kernel_too_large", {}, "failed with RuntimeError: out of resource"),
        (":no_files", {"batch_size": 4}, "--batch-size does not apply"),
        (":no_files", {"workers": 4}, "only on a DataLoader"),
    ],
)
def test_a_wrong_workload_is_explained(workload, flags, phrase):
    with pytest.raises(InputError) as raised:
        saturate(workload=f"{WORKLOADS}{workload}" if workload[0] == ":" else workload, **flags)
    assert phrase in f"{raised.value.message} {raised.value.hint}"


@pytest.mark.parametrize(
    ("function", "phrase"),
    [
        ("killed", "SIGKILL while warming up the training step. it most likely ran out of memory"),
        ("out_of_memory", "ran out of memory. lower the batch size"),
        ("hanging", "no progress for 1 s"),
    ],
)
def test_a_worker_that_dies_or_hangs_is_explained(tmp_path, function, phrase):
    (tmp_path / "impatient.toml").write_text("saturate.stall_timeout_s = 1")
    with pytest.raises(MeasurementError) as raised:
        measure(function, tmp_path / "impatient.toml" if function == "hanging" else BRIEF)
    assert phrase in f"{raised.value.message} {raised.value.hint}"
