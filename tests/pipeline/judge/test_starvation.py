"""A verdict against a measured ceiling, and the noise that could change it."""

import pytest
from msgspec.structs import replace

from iopath_bench.system.record.timeline import Step
from tests.support.feeds import (
    dataset,
    judged,
    trial,
)
from tests.support.watched import sampled, workload


def run(delivered, *more, ceiling=None, **changes):
    return judged(ceiling or trial("ceiling", 4000, 0.003), delivered, *more, **changes)


@pytest.mark.parametrize(
    ("delivered", "status"), [(4100, "pass"), (3810, "pass"), (3790, "warn"), (3190, "fail")]
)
def test_five_percent_warns_and_twenty_fails(delivered, status):
    seen = run(trial("delivered", delivered))
    assert seen.feed.starved_fraction == pytest.approx(max(0, 1 - delivered / 4000))
    assert seen.findings["feed.starvation"].status == status


def test_an_unfinished_run_has_no_verdict():
    for seen in (judged(trial("storage", 9000)), workload(trials=(trial("ceiling", 9000),))):
        assert (seen.feed.starved_fraction, seen.feed.bottleneck) == (None, "unknown")
        assert (seen.findings, seen.headline.split()[0]) == ({}, "UNFINISHED")


@pytest.mark.parametrize(
    ("rate", "margin", "start"),
    [
        (3880, 0.06, "UNKNOWN the run was too noisy to tell whether"),
        (3680, 0.06, "UNKNOWN"),
        (3920, 0.01, "FED"),
        (2103, 0.11, "STARVED"),
        (3240, 0.06, "STARVED"),
    ],
)
def test_noise_costs_the_verdict_only_where_it_could_turn_it(rate, margin, start):
    model = run(trial("delivered", rate, margin))
    function = workload(sampled(0.5, workers=4), trials=model.feed.trials)
    for seen in (model, function):
        assert seen.headline.startswith(start)
        assert (seen.feed.inconclusive == "noise") == start.startswith("UNKNOWN")
        assert ("feed.cause" in seen.findings) == (start == "STARVED")
    assert bool(function.fixes) == (start == "STARVED")


@pytest.mark.parametrize(("margin", "is_noisy"), [(0.02, False), (0.2, True), (None, True)])
def test_a_noisy_run_says_so(margin, is_noisy):
    assert ("feed.noisy" in run(trial("delivered", 1000, margin)).findings) == is_noisy


def test_a_noisy_rate_gives_the_range_of_what_is_lost_only_where_it_has_one():
    assert "±11%, and between 42% and 53% is lost" in run(trial("delivered", 2103, 0.11)).text
    assert "±11% (95% interval)." in run(trial("delivered", 40, 0.11)).text


def test_an_interval_that_holds_the_failing_threshold_is_in_the_headline():
    model = run(trial("delivered", 3240, 0.06))
    for seen in (model, workload(trials=model.feed.trials)):
        assert "(19% lost; 95% interval 14% to 24%)." in seen.headline


@pytest.mark.parametrize(
    ("rate", "wait_s", "decode", "label"),
    [(5, 0, 400, "FED"), (5, 0, 30, "UNKNOWN"), (4, 0, 400, "UNKNOWN"), (4, 2, 4, "STARVED")],
)
def test_a_cpus_uneven_steps_get_a_verdict_where_its_waits_agree(rate, wait_s, decode, label):
    steps = [Step(time_s=10, samples=50, wait_s=wait_s)]
    delivered = replace(trial("delivered", rate, 0.2), steps=steps)
    seen = run(delivered, trial("decode", decode), ceiling=trial("ceiling", 5, 0.5), consumer="cpu")
    assert seen.headline.startswith(label)


@pytest.mark.parametrize(("wait_s", "label"), [(0.1, "FED"), (0.6, "UNKNOWN")])
def test_an_emulated_step_that_never_ran_dry_is_fed_however_its_clock_jitters(wait_s, label):
    steps = [Step(time_s=1, samples=1, wait_s=0), Step(time_s=2, samples=1, wait_s=wait_s)]
    delivered = replace(trial("delivered", 1.99, 0.2), steps=steps)
    seen = run(delivered, ceiling=trial("ceiling", 2), consumer="emulated")
    assert seen.headline.startswith(label)


def test_restarts_that_outlast_the_epoch_are_counted_in_the_headline():
    delivered = replace(trial("delivered", 160), first_step_s=0.185)
    job = {"ceiling": trial("ceiling", 160), "batch_size": 4, "workers": 8}
    seen = run(delivered, dataset=dataset(file_count=16), **job)
    assert seen.feed.restarting_samples_per_s == pytest.approx(16 / 0.285)
    assert (
        "(0% lost). That holds only with persistent_workers=True: workers that restart for each "
        "epoch would give about 56.1 (65% lost)."
    ) in seen.headline
    assert "about 185 ms to each 100 ms epoch" in seen.findings["host.worker-restarts"].message
    assert seen.status == "warn"
    for unaffected in ({"dataset": dataset(file_count=16_000)}, {"loader": "fast"}):
        assert "persistent" not in run(delivered, **job | unaffected).text


def test_a_slow_first_epoch_and_a_slow_rank_are_in_the_headline():
    fed = trial("delivered", 3920)
    uneven = replace(fed, rank_samples_per_s=(*[500] * 7, 420))
    model = run(uneven, trial("first-epoch", 1000), rank_count=8)
    for seen in (model, workload(trials=model.feed.trials)):
        assert "that 8 GPUs can take" in seen.headline
        assert "the first epoch gets 1,000 (75% lost)." in seen.headline
        assert "wait for the slowest would get 3,360 (16% lost)." in seen.headline


def test_a_cpu_run_estimates_what_share_of_each_accelerator_it_could_feed():
    seen = run(trial("delivered", 5), trial("storage", 9000), trial("decode", 1235), consumer="cpu")
    shares = {one.accelerator: one.supplied_fraction for one in seen.feed.supplies}
    assert shares["a100"] == pytest.approx(0.5)


@pytest.mark.parametrize(("sample_bytes", "samples_per_s"), [(250_000, 400), (None, None)])
def test_a_users_files_are_counted_in_the_jobs_own_samples(sample_bytes, samples_per_s):
    sizes = {"probed_file_bytes": 10**6, "stored_sample_bytes": sample_bytes}
    stage = workload(trials=(trial("storage", 100),), **sizes).feed.stages[0]
    assert (stage.name, stage.samples_per_s, stage.bytes_per_s) == ("storage", samples_per_s, 1e8)
