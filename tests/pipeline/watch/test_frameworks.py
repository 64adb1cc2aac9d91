"""What the probe sees of real loops, whose verdict once came from the wrong loop or phase."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

from benchmarks.rigs.running import PROJECT
from iopath_bench.pipeline.measure.launching import job_environment
from iopath_bench.pipeline.measure.phases import PhaseTracker
from iopath_bench.pipeline.measure.reports import ProbeServer

LOOPS = PROJECT / "tests/jobs/loops.py"


def probed(folder, names, **variables):
    """Returns a function that gives, by a loop's name, what was seen of it."""
    reports = defaultdict(list)
    with closing(ProbeServer()) as server:
        environment = job_environment(server.address) | variables
        command = [sys.executable, LOOPS, *names]
        with subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE) as job:
            is_running = True
            while is_running:
                is_running = job.poll() is None
                for pid, report in server.receive():
                    reports[pid].append(report)
                time.sleep(0.05)
            lines = map(str.split, job.stdout.read().decode().splitlines())
            ends = {name: (int(pid), int(status)) for name, pid, status in lines}

    def seen(name):
        (pid, status), output = ends[name], (folder / f"{name}.out").read_text()
        assert status == 0, output
        tracker = PhaseTracker(pid, 0, 0, lambda _span: None)
        for report in reports[pid]:
            tracker.add(report)
        calls = [call for report in reports[pid] for call in report.calls]
        return SimpleNamespace(
            training=tracker.training(),
            samples=[call.samples for call in calls if call.kind == "fetch"],
            blind_spots=reports[pid][-1].blind_spots,
            output=output,
        )

    return seen


@pytest.fixture(scope="module")
def seen(tmp_path_factory, images):
    names = "in_a_thread saves_and_evaluates one_shard stateful images misbehaves"
    return probed(tmp_path_factory.mktemp("loops"), names.split(), IMAGES=os.fspath(images))


@pytest.fixture(scope="module")
def seen_slowly(tmp_path_factory):
    names = "fetches_while_compiled", "compiled_step", "hugging_face"
    return probed(tmp_path_factory.mktemp("slow-loops"), names)


def test_validation_is_not_taken_for_training_that_loads_in_a_thread(seen):
    job = seen("in_a_thread")
    assert (job.blind_spots, job.training.loader.is_evaluation) == (("other-thread",), True)
    assert sum(job.samples) == 30


def test_saving_and_evaluation_are_kept_apart_from_the_training(seen):
    training = seen("saves_and_evaluates").training
    assert (training.samples, training.checkpoints, training.loader.workers) == (20, 3, 0)
    assert training.checkpoint_cpu_s > 0
    assert (training.evaluation_loader.workers, training.evaluation_loader.is_persistent) == (
        2,
        True,
    )


def test_a_worker_whose_shard_is_empty_is_not_active(seen):
    training = seen("one_shard").training
    assert (training.loader.is_iterable, training.loader.workers) == (True, 2)
    assert training.active_workers == 1


def test_a_stateful_dataloaders_epochs_are_seen(seen):
    training = seen("stateful").training
    assert training.epoch_boundaries == 2
    assert training.boundary_wait_s >= 0.2


def test_an_image_loaders_epochs_and_samples_are_seen(seen):
    job = seen("images")
    assert (job.training.loader.name, job.training.epoch_boundaries) == ("ImageLoader", 1)
    assert sum(job.samples) == 2 * 96


def test_a_job_may_do_as_it_likes_with_its_descriptors_and_signals(seen):
    job = seen("misbehaves")
    assert job.output == "done\n"
    assert 3 in job.samples  # the batch after it has taken the probe's socket


@pytest.mark.slow
def test_the_compiler_does_not_trace_the_probe(seen_slowly):
    job = seen_slowly("fetches_while_compiled")
    assert (job.output, sum(job.samples)) == ("9.0\n", 9)


@pytest.mark.slow
def test_a_backward_pass_in_a_compiled_step_is_seen_and_raises_no_warning(seen_slowly):
    job = seen_slowly("compiled_step")
    assert (job.output, job.training.timed_backward_passes) == ("", 9)


@pytest.mark.slow
def test_hugging_faces_evaluation_is_not_training(seen_slowly):
    training = seen_slowly("hugging_face").training
    assert training.batches <= 24
    assert training.evaluation_wait_s >= 3 * 16 * 0.01
