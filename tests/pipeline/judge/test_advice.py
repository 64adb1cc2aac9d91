"""Advice fits the evidence, and no line of a report contradicts another."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from iopath_bench.pipeline.judge.feed.host import host_findings
from iopath_bench.pipeline.judge.feed.verification import measured_fixes
from tests.support.feeds import dataset, judged_feed, machine, predicted, report, trial

COSTS = {"stock": 0.008, "uint8": 0.005, "memmap": 0.001}
ALL_IS_WON = "Then only the training loop itself would limit."


def run(ceiling=4000, workers=16, margin=0.01, storage=100_000, more=(), **changes):
    """On 16 cores, where a sample takes 8 ms."""
    rate = 125 * max(1, workers)
    busy = {"job_cores": rate * 0.008, "free_cores": 16 - rate * 0.008}
    feed = judged_feed(
        trial("ceiling", ceiling, job_cores=0),
        trial("decode", rate, margin, **busy),
        trial("delivered", min(rate, ceiling), margin, **busy),
        trial("storage", storage, readers=workers, job_cores=0),
        *more,
        workers=workers,
        **{"sample_cpu_s": COSTS} | changes,
    )
    return predicted(feed)


def fix_of(feed, fix_id):
    return next(fix for fix in feed.fixes if fix.id == fix_id)


def verified(feed, rates):
    trials = [replace(trial("fix", rate), fix=fix) for fix, rate in rates.items()]
    feed = replace(feed, trials=(*feed.trials, *trials))
    return replace(feed, fixes=measured_fixes(feed, machine()))


def test_a_range_is_widened_by_the_noise_of_the_trials_under_it():
    steady, noisy = (fix_of(run(margin=margin), "loader-uint8") for margin in (0.001, 0.2))
    assert steady.predicted_range.low == pytest.approx(0.85 * 3200, rel=0.01)
    assert noisy.predicted_range.low == pytest.approx(0.75 * 3200, rel=0.01)


def test_a_fix_that_only_just_meets_the_demand_may_fall_short_of_it():
    feed = run(ceiling=3150, margin=0.2)
    assert fix_of(feed, "loader-uint8").predicted_range.low == pytest.approx(2400, rel=0.01)
    assert fix_of(feed, "loader-memmap").predicted_range.low == pytest.approx(2990, rel=0.01)


@settings(max_examples=40)
@given(ceiling=st.integers(2500, 9999), workers=st.integers(0, 16), margin=st.floats(0, 0.1))
def test_no_rate_above_the_ceiling_is_predicted_or_printed(ceiling, workers, margin):
    feed = run(ceiling, workers, margin)
    for fix in feed.fixes:
        low, high = fix.predicted_range.low, fix.predicted_range.high
        assert 0 < low <= fix.predicted_samples_per_s <= high <= ceiling
    printed = re.search(r" Fix .*?about ([\d,]+)", report(feed))[1]
    assert int(printed.replace(",", "")) <= ceiling


def test_rounding_does_not_pass_the_ceiling():
    assert "(--loader memmap): about 3,996." in report(run(ceiling=3996))


def test_a_fix_that_fell_short_is_not_said_to_leave_nothing():
    feed = run()
    feed = replace(feed, fixes=(fix_of(feed, "loader-memmap"),))
    assert f"3,950 measured. {ALL_IS_WON}" in report(verified(feed, {"loader-memmap": 3950}))
    assert "3,000 measured. 25% would still be lost." in report(
        verified(feed, {"loader-memmap": 3000})
    )


def test_a_fix_that_a_slow_copy_holds_back_is_not_said_to_leave_nothing():
    text = report(run(more=[trial("copy", 4000)], sample_cpu_s=COSTS | {"uint8": 0.008}))
    assert "about 3,200. 20% would still be lost." in text
    assert ALL_IS_WON not in text


def test_a_fix_that_did_not_help_when_tried_is_no_longer_advised():
    text = report(verified(run(), {"loader-memmap": 1900, "loader-uint8": 3100}))
    assert "Or send uint8, not float32 (--loader uint8): 3,100 measured." in text
    assert "1,900 did not help" in text
    assert "--loader memmap" not in text


def test_the_disk_is_not_said_to_have_room_beside_a_gain_from_a_faster_one():
    feed = run()
    assert "The disk has room to spare." in report(feed)
    helpful = replace(fix_of(feed, "faster-storage"), helps=True)
    assert "room to spare" not in report(replace(feed, fixes=(helpful,)))


def test_no_more_workers_are_advised_than_there_are_shards():
    def with_shards(count):
        return run(workers=2, sample_cpu_s={}, dataset=dataset(kind="tokens", file_count=count))

    assert fix_of(with_shards(5), "more-workers").change.workers == 5
    text = report(with_shards(2))
    assert "Too few shards" in text
    assert "split the data into more files" in text
    assert "--workers" not in text


def test_no_more_cores_are_advised_than_the_shards_workers_can_use():
    feed = run(ceiling=9000, sample_cpu_s={}, dataset=dataset(kind="tokens", file_count=20))
    assert "Fix 21 cores (with --workers 20): about 2,500." in report(feed)


def test_numa_advice_names_only_the_gpus_own_cpus():
    local = (*range(32), *range(64, 96), 99)
    [numa] = host_findings(run(gpu_local_cpus=local), machine(allowed_cpus=[*range(32, 48)]))
    assert "`taskset -c 0-31,64-95,99`" in numa.fix


@pytest.mark.parametrize(
    ("workers", "running", "stolen", "bottleneck"),
    [(1, 0.98, 0.85, "workers"), (1, 1.5, 0.5, "cpu"), (2, 1.5, 0.5, "cpu")],
)
def test_steal_counts_against_the_job_only_where_it_would_last(
    workers, running, stolen, bottleneck
):
    seen = {"job_cores": running, "stolen_cores": stolen, "other_cores": stolen}
    seen["free_cores"] = 2 - running - stolen
    feed = judged_feed(
        trial("ceiling", 4000),
        trial("storage", 50_000),
        trial("decode", 200, **seen),
        trial("delivered", 200, **seen),
        on=machine(2),
        workers=workers,
    )
    blamed = [finding.id for finding in host_findings(feed, machine(2))]
    assert feed.bottleneck == bottleneck
    assert blamed == ["host.other-load"] * (bottleneck == "cpu")
