"""The verdict is about the training, and tells of every large loss."""

import pytest

from iopath_bench.pipeline.record.job import Loop, Use
from tests.support.watched import Judged, loader, rank, training


def test_a_job_that_mostly_saves_is_not_fed_at_its_training_rate():
    job = Judged(rank(training(phases_s={"checkpoint": 400}, checkpoints=50)))
    assert job.headline == (
        "SLOWED job: it runs at 320 samples/s, and spends 80% of its time saving checkpoints. "
        "Its training loses an estimated 1% to its input."
    )
    assert (job.status, job.feed.delivered_samples_per_s) == ("warn", 320)
    [phases] = [block for block in job.blocks if "phase" in getattr(block, "header", ())]
    assert [row[3] for row in phases.rows] == ["", "20%", "80%"]


@pytest.mark.parametrize(
    ("seen", "idle", "label", "phrase"),
    [
        ({}, 0.02, "FED", "it loses an estimated 1% to its input, at 1,600 samples/s."),
        ({"phases_s": {"checkpoint": 2}, "checkpoints": 2}, None, "FED", "input, at 1,569"),
        (
            {"phases_s": {"checkpoint": 100}, "checkpoints": 1},
            None,
            "SLOWED",
            "50% of its time sav",
        ),
        ({"phases_s": {"evaluation": 25}}, None, "FED", "1,280 samples/s, and spends 20% of its"),
        ({"phases_s": {"evaluation": 300}}, None, "SLOWED", "75% of its time evaluating"),
        ({"phases_s": {"evaluation": 50}, "evaluation_wait_s": 45}, None, "SLOWED", "33% of its"),
        ({"phases_s": {"epoch-boundary": 60}}, None, "SLOWED", "38% of its time between epochs"),
        ({"phases_s": {"epoch-boundary": 40}, "epoch_boundaries": 250}, None, "FED", "input, at"),
        ({}, 0.61, "SLOWED", "leaves its GPU idle for 60% of each step"),
        ({"wait": 0.5, "phases_s": {"checkpoint": 100}}, None, "STARVED", "800 samples/s, and sp"),
    ],
)
def test_each_large_loss_is_in_the_headline(seen, idle, label, phrase):
    job = Judged(rank(training(**seen), idle=idle))
    assert job.headline.startswith(label)
    assert phrase in job.headline
    assert (job.status == "pass") == (label == "FED")


def test_saving_is_told_of_even_where_it_leaves_too_little_training_to_judge():
    seen = training(0, phases_s={"steady": 0.5, "checkpoint": 9.5}, checkpoints=4, samples=200)
    headline = Judged(rank(seen), judged_s=0.4).headline
    assert headline.startswith("UNKNOWN job: it runs at 20 samples/s, and spends 95% of its time")


def test_ranks_that_wait_for_anothers_save_are_not_stragglers():
    saver = training(phases_s={"checkpoint": 100}, checkpoints=5)
    job = Judged(rank(saver), rank(training(phases_s={"steady": 200})))
    assert "1,600 samples/s, and spends 50% of its time saving" in job.headline
    assert "feed.straggler" not in job.findings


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
