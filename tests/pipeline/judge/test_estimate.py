"""With no ceiling, what is lost is estimated, and nothing is claimed that was not seen."""

import pytest
from msgspec.structs import replace

from iopath_bench.pipeline.record.job import Loop, Use
from tests.support.watched import Judged, loader, rank, sampled, training


@pytest.mark.parametrize(
    ("seen", "truly_lost"),
    [  # ResNet-50 on an H200, each beside its true ceiling
        ({"wait": 0.93, "idle": 0.92, "workers": 4}, 0.91),
        ({"wait": 0.28, "idle": 0.63, "running": 15}, 0.66),
        ({"wait": 0.05, "idle": 0.27, "running": 15}, 0.30),
        ({"wait": 0.48, "idle": 0.10, "workers": 2, "running": 1}, 0.12),
        ({"wait": 0.97, "idle": 0.10, "workers": 2, "running": 1}, 0.15),
    ],
)
def test_the_wait_is_weighed_with_the_gpus_idleness(seen, truly_lost):
    assert Judged(sampled(**seen)).feed.starved_fraction == pytest.approx(truly_lost, abs=0.051)


def test_another_programs_kernels_do_not_make_a_job_look_fed():
    job = Judged(sampled(0.6, 0, workers=4), blind_spots=["shared-gpu"])
    assert job.feed.starved_fraction == 0.6
    assert "another program" in job.findings["job.not-seen"].message


@pytest.mark.parametrize(
    "changes",
    [
        {"phases_s": {"steady": 5, "epoch-boundary": 95}, "steady_wait_s": 1},
        {"steady_wait_s": 99, "epilogue_s": 500},
    ],
)
def test_a_loader_that_only_evaluates_or_preloads_gives_no_verdict(changes):
    feed = Judged(sampled(0, **changes)).feed
    assert (feed.starved_fraction, feed.bottleneck) == (None, "unknown")


@pytest.mark.parametrize(("running", "lost"), [(0, None), (1, 0)])
def test_an_idle_child_is_no_proof_that_a_busy_job_is_fed(running, lost):
    busy = replace(sampled(None, running=running), own=Use(alive_s=100, cpu_s=100))
    assert Judged(busy).feed.starved_fraction == lost


@pytest.mark.parametrize(
    ("seen", "status", "lost"),
    [
        ({"idle": 0.01}, "pass", 0.01),
        ({"idle": 0.4, "workers": 4}, "fail", 0.4),
        ({"idle": None, "workers": 4}, "warn", None),
        ({"idle": 0.4}, "unknown", None),
        ({"idle": None}, "unknown", None),
    ],
)
def test_from_outside_nothing_is_claimed_that_was_not_seen(seen, status, lost):
    job = Judged(sampled(None, **seen))
    assert (job.findings["feed.starvation"].status, job.feed.starved_fraction) == (status, lost)


EVALUATES = {"loader": loader(is_evaluation=True)}


FED_AND_STARVED = (
    Loop(where="a.py:1", duration_s=50, wait_s=0.5),
    Loop(where="a.py:9", duration_s=50, wait_s=40),
)


@pytest.mark.parametrize(
    ("seen", "blind_spots", "label"),
    [
        (EVALUATES, ["other-thread"], "UNKNOWN"),
        (EVALUATES, ["in-graph"], "UNKNOWN"),
        ({**EVALUATES, "phases_s": {"epoch-boundary": 40}}, [], "UNKNOWN"),
        ({"wait": 0.6}, ["other-thread"], "UNKNOWN"),
        ({"wait": 0.6, "untimed_backward_passes": 250}, [], "UNKNOWN"),
        ({"wait": 0.405, "unsorted_loops": FED_AND_STARVED}, [], "UNKNOWN"),
        (EVALUATES, [], "FED"),
        ({"timed_backward_passes": 625}, ["other-thread"], "FED"),
        ({"loader": loader(is_training=True)}, ["other-thread"], "FED"),
        ({"wait": 0.95, "epilogue_s": 500, "timed_backward_passes": 625}, [], "STARVED"),
        ({"untimed_backward_passes": 11}, [], "FED"),
        ({"wait": 0.8, "unsorted_loops": FED_AND_STARVED[1:] * 2}, [], "STARVED"),
    ],
)
def test_a_loop_that_may_not_be_the_training_gives_no_verdict(seen, blind_spots, label):
    job = Judged(rank(training(**seen)), blind_spots=blind_spots)
    assert job.headline.startswith(label)
    figures = job.feed.starved_fraction, job.feed.delivered_samples_per_s
    assert (figures == (None, None)) == (label == "UNKNOWN")


@pytest.mark.parametrize(("is_launched", "is_advised"), [(True, False), (False, True)])
def test_a_job_that_iopath_started_is_not_told_to_be_started_so(is_launched, is_advised):
    verdict = Judged(rank(None, idle=0.74), is_launched=is_launched).findings["feed.starvation"]
    assert "idle for 74%" in verdict.message
    assert ("watch -- COMMAND" in verdict.fix) == is_advised


@pytest.mark.parametrize(
    ("wait", "idle", "longest_s", "lost"),
    [
        (0.04, 0.04, 32, 0.32),  # each is late in its turn
        (0.04, 0.04, 4.4, 0.044),  # all wait at the same steps
        (0.3, 0.01, 60, 0.02),  # the GPUs work through their queues meanwhile
    ],
)
def test_waits_that_move_from_rank_to_rank_add_up(wait, idle, longest_s, lost):
    job = Judged(*[rank(training(wait), idle=idle, running=0.5)] * 8, lockstep_wait_s=longest_s)
    assert job.feed.starved_fraction == pytest.approx(lost)
    assert job.headline.startswith("FED" if lost < 0.05 else "STARVED")
    [ranks] = [block for block in job.blocks if "rank" in getattr(block, "header", ())]
    assert ranks.rows[-1][-1] == f"{lost:.0%}"
    assert lost < 0.05 or "late in turn" in job.findings["feed.cause"].message


@pytest.mark.parametrize(
    ("idle", "start"), [(0.04, "UNKNOWN job: it loses at least 4%"), (0.02, "FED")]
)
def test_from_outside_ranks_that_each_idle_a_little_give_a_lower_bound(idle, start):
    job = Judged(*[rank(None, idle=idle, running=0.5)] * 8)
    assert job.headline.startswith(start)
    assert (job.feed.bottleneck == "unknown") == job.feed.starved_is_lower_bound == (idle > 0.02)


@pytest.mark.parametrize(
    ("queued_s", "running", "start"),
    [(300, 3, "UNKNOWN job: it loses at least 1%"), (1, 3, "FED"), (300, 0.02, "FED")],
)
def test_a_step_whose_threads_queue_behind_the_workers_is_not_fed(queued_s, running, start):
    own = Use(alive_s=100, cpu_s=1200, main_cpu_s=95, run_queue_s=queued_s, main_run_queue_s=0)
    assert Judged(rank(training(), own=own, running=running)).headline.startswith(start)


def test_a_job_of_which_nothing_was_seen_has_no_verdict():
    assert Judged(judged_s=0).headline.startswith("UNKNOWN job: no training loop was timed")


def tf_data(wait, python_fraction, cores, idle=None):
    """Its pipeline runs on threads of the training process, which use that many cores."""
    pipeline = loader(4, framework="tensorflow", is_pinned=None)
    timed = training(wait, loader=pipeline, python_fraction=python_fraction)
    return rank(timed, idle=idle, alive=0, running=0, own=Use(alive_s=100, cpu_s=100 * cores))


@pytest.mark.parametrize(
    ("seen", "lost", "begins"),
    [
        ((0.4, 0.9, 1), 0.4, "The GIL"),
        ((0.01, 0.9, 1), None, "The GIL"),  # the step waits for it too, outside next()
        ((0.01, 0.9, 1, 0.3), 0.3, "The GIL"),
        ((0.4, 0.9, 4), 0.4, "Too few workers"),  # its calls release it
        ((0.1, None, 16, 0.3), 0.3, "CPU"),
    ],
)
def test_a_pipeline_in_the_training_process_can_slow_the_step_unseen(seen, lost, begins):
    job = Judged(tf_data(*seen))
    assert job.feed.starved_fraction == lost
    assert job.findings["feed.cause"].message.startswith(begins)


@pytest.mark.parametrize(
    ("blocked_s", "judged_s", "lost"), [(60, 100, 0.4), (0, 100, None), (60, 1, None)]
)
def test_from_outside_a_lone_process_is_starved_only_if_it_is_long_held_up(
    blocked_s, judged_s, lost
):
    alone = rank(
        None, idle=0.4, alive=0, running=0, own=Use(alive_s=100, cpu_s=30, blocked_s=blocked_s)
    )
    assert Judged(alone, judged_s=judged_s).feed.starved_fraction == lost
