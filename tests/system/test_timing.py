import itertools
import random
import subprocess
import sys

import pytest

from iopath_bench.core.settings import Window
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.timing import Schedule, Thresholds, time_steps

COUNT_IMPORTS = """
import sys
from iopath_bench.core.settings import Window
from iopath_bench.system.timing import Schedule, Step, time_steps

counts = []
def advance():
    counts.append(len(sys.modules))
    return Step(time_s=len(counts), samples=1, wait_s=None)

assert "scipy" not in sys.modules
assert time_steps(advance, Schedule(window=Window(min_s=4, max_s=5), precision_fraction=1)).interval
assert counts[0] == len(sys.modules)
"""


def run(durations, *, min_s=4, max_s=5, **schedule):
    """On a fake clock: each step takes the next duration, and moves 256 samples."""
    times = itertools.accumulate(durations)
    return time_steps(
        lambda: Step(time_s=next(times), samples=256, wait_s=None),
        Schedule(window=Window(min_s=min_s, max_s=max_s), precision_fraction=0.025, **schedule),
    )


@pytest.mark.parametrize("max_s", [4, 4.5, 5, 7])
def test_bursts_give_the_true_rate_whatever_the_window(max_s):
    burst = [2.41, *[0.01] * 15]
    trial = run(itertools.cycle(burst), max_s=max_s, round_steps=16, drain_steps=32)
    assert trial.samples_per_s == pytest.approx(1600)


def test_a_full_prefetch_queue_is_not_counted():
    durations = itertools.chain([0.02] * 64, itertools.repeat(0.5))
    assert run(durations, drain_steps=64).samples_per_s == pytest.approx(512)


def test_rare_long_stalls_count_in_full():
    trial = run(itertools.cycle([*[0.001] * 99, 0.901]), min_s=50, max_s=50)
    assert trial.samples_per_s == pytest.approx(25_600, rel=0.03)


def test_a_steady_rate_stops_early_and_a_noisy_one_uses_the_window():
    rng = random.Random(0)
    steady = run(itertools.repeat(0.1), min_s=2, max_s=10)
    noisy = run((rng.expovariate(10) for _ in itertools.count()), min_s=2, max_s=10)
    assert steady.end_s - steady.start_s == pytest.approx(2, abs=0.11)
    assert noisy.end_s - noisy.start_s == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize(
    ("threshold", "its_margin", "seconds"), [(2560, 0, 30), (2560, 0.5, 10), (5000, 0, 10)]
)
def test_the_window_is_stretched_only_while_that_can_tell_the_side_of_a_threshold(
    threshold, its_margin, seconds
):
    rng = random.Random(2)
    uneven = (rng.expovariate(10) for _ in itertools.count())
    trial = run(uneven, min_s=2, max_s=10, thresholds=Thresholds((threshold,), its_margin))
    assert trial.end_s - trial.start_s == pytest.approx(seconds, abs=0.5)


def test_the_second_threshold_is_worth_less_time():
    rng = random.Random(2)
    uneven = (rng.expovariate(10) for _ in itertools.count())
    trial = run(uneven, min_s=2, max_s=10, thresholds=Thresholds((5000, 2560)))
    assert trial.end_s - trial.start_s == pytest.approx(20, abs=0.5)


def test_one_round_gives_a_rate_and_no_interval():
    trial = run(itertools.repeat(30), round_steps=2, drain_steps=4)
    assert trial.samples_per_s == pytest.approx(256 / 30)
    assert trial.interval is None


@pytest.mark.parametrize("seconds", [0.5, 5])
def test_the_interval_holds_the_true_rate_95_times_in_100(seconds):
    rng = random.Random(1)
    durations = (rng.uniform(0.05, 0.15) for _ in itertools.count())
    intervals = [run(durations, min_s=seconds, max_s=seconds).interval for _ in range(1000)]
    assert 930 <= sum(one.low <= 2560 <= one.high for one in intervals) <= 970


def test_no_module_is_imported_once_the_first_step_has_begun():
    """In a fresh interpreter, as this one has scipy already."""
    assert subprocess.run([sys.executable, "-c", COUNT_IMPORTS]).returncode == 0
