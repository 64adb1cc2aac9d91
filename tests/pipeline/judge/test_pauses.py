"""The verdict is about the training, and tells of whatever else takes much of the time."""

import pytest

from iopath_bench.pipeline.record.job import Use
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
def test_each_large_pause_is_in_the_headline(seen, idle, label, phrase):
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


@pytest.mark.parametrize(
    ("cpu_s", "saving", "phrase", "offers_a_disk"),
    [
        (70, {}, "busy on the CPU", False),
        (20, {"main_run_queue_s": 50}, "busy on the CPU", False),
        (5, {"blocked_s": 65}, "waiting for storage", True),
        (5, {"asleep_s": 65}, "6 saves took 43% of the time.", False),
    ],
)
def test_a_disk_is_offered_only_to_a_save_that_waits_for_one(cpu_s, saving, phrase, offers_a_disk):
    seen = training(phases_s={"checkpoint": 75}, checkpoints=6, checkpoint_cpu_s=cpu_s)
    finding = Judged(rank(seen, saving=Use(alive_s=75, **saving))).findings["job.checkpoints"]
    assert phrase in finding.message
    assert ("disk" in finding.fix) == offers_a_disk


@pytest.mark.parametrize(
    ("its_loader", "start_s", "cores", "advice"),
    [
        (loader(0), 1, 1, "give its loader workers (num_workers)."),
        (loader(2, is_persistent=True), 1, 0, "give its loader more than its 2 workers"),
        (loader(8, is_persistent=False), 40, 1, "keep its loader's workers"),
        (loader(8, is_persistent=True), 40, 1, "most of that is for each evaluation's first batch"),
        (loader(16, is_persistent=False), 1, 15.5, "no core is free"),
    ],
)
def test_advice_on_evaluation_follows_its_own_loader(its_loader, start_s, cores, advice):
    seen = training(
        phases_s={"evaluation": 60},
        evaluation_wait_s=50,
        evaluation_start_wait_s=start_s,
        evaluation_loader=its_loader,
    )
    assert (
        Judged(rank(seen), evaluation_cores=cores).findings["job.evaluation"].fix.startswith(advice)
    )
