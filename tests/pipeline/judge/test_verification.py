"""A fix's trial is set beside its prediction, and never changes it."""

import pytest
from msgspec.structs import replace

from iopath_bench.pipeline.judge.diagnosis import fixes_to_retry
from tests.support.feeds import (
    judged,
    stages,
    tried,
)


def verified(*attempts, fix="loader-uint8"):
    """Each attempt is a rate, the cores stolen, and the CPU speed reference, which was 1 before."""
    ceiling, decode, delivered, storage = stages()
    delivered = replace(delivered, evidence=replace(delivered.evidence, cpu_reference_s=1))
    trials = [tried(fix, rate, stolen_cores=s, cpu_reference_s=r) for rate, s, r in attempts]
    costs = {"stock": 0.008, "uint8": 0.005, "memmap": 0.001}
    return judged(ceiling, decode, delivered, storage, *trials, sample_cpu_s=costs)


def test_a_fixs_own_trial_never_changes_its_prediction():
    def predictions(found):
        return [
            (fix.id, fix.predicted_samples_per_s, fix.predicted_range) for fix in found.feed.fixes
        ]

    assert predictions(verified((99, 0, 1))) == predictions(verified())


@pytest.mark.parametrize(
    ("attempt", "is_repeated"),
    [
        ((3200, 3, 1), True),
        ((3200, 0, 1.3), True),
        ((1600, 0.1, 1.02), False),
        ((1600, None, None), False),
    ],
)
def test_a_trial_is_repeated_for_a_changed_machine_and_never_for_its_rate(attempt, is_repeated):
    again = fixes_to_retry(verified(attempt).record)
    assert [fix.id for fix in again] == ["loader-uint8"] * is_repeated


def test_a_fix_with_cpu_time_to_spare_is_not_repeated():
    assert fixes_to_retry(verified((4000, 3, 1.3), fix="loader-memmap").record) == []


def test_the_quieter_trial_counts_even_where_the_other_met_the_prediction():
    found = verified((3200, 3, 1), (1900, 0.1, 1))
    assert found.fixes["loader-uint8"].measured_samples_per_s == 1900
    assert found.findings["feed.prediction-missed"].fix == "go by the measured figure."


def test_a_miss_on_a_changed_machine_says_what_changed():
    assert (
        "took 25% of" in verified((1900, 6, 1), (2000, 4, 1)).findings["feed.prediction-missed"].fix
    )
    assert "25% faster" in verified((3950, 0, 0.8)).findings["feed.prediction-missed"].fix
    assert "feed.prediction-missed" not in verified((3100, 0, 1)).findings
    assert "feed.prediction-missed" not in verified((4100, 0, 1), fix="loader-memmap").findings
