from msgspec.structs import replace

from iopath_bench.core.structs import Interval
from iopath_bench.pipeline.judge.feed.verification import (
    disturbed_fixes,
    measured_fixes,
    missed_predictions,
)
from iopath_bench.pipeline.record.fixes import Fix
from tests.support.feeds import judged_feed, machine, trial

FIX = Fix(
    id="cache",
    title="",
    how="",
    predicted_samples_per_s=1000,
    predicted_range=Interval(900, 1100),
    helps=True,
    limited_next_by="cpu",
)


def tried(*attempts, fix=FIX):
    """Each attempt is a rate, the cores stolen, and the yardstick's time, which was 1 before."""
    trials = [
        replace(trial("fix", rate, stolen_cores=stolen, yardstick_s=yardstick), fix=FIX.id)
        for rate, stolen, yardstick in attempts
    ]
    return judged_feed(trial("decode", 1000, yardstick_s=1), *trials, fixes=(fix,))


def test_a_trial_is_repeated_for_a_changed_machine_and_never_for_its_rate():
    assert disturbed_fixes(tried((1000, 3, 1)), machine()) == [FIX]
    assert disturbed_fixes(tried((1000, 0, 1.3)), machine()) == [FIX]
    assert disturbed_fixes(tried((500, 0.1, 1.02)), machine()) == []
    assert disturbed_fixes(tried((500, None, None)), machine()) == []


def test_a_fix_with_cpu_time_to_spare_is_not_repeated():
    fix = replace(FIX, limited_next_by="consumer")
    assert disturbed_fixes(tried((1000, 3, 1.3), fix=fix), machine()) == []


def test_the_quieter_trial_counts_even_where_the_other_met_the_prediction():
    feed = tried((1000, 3, 1), (600, 0.1, 1))
    assert measured_fixes(feed, machine())[0].measured_samples_per_s == 600
    [miss] = missed_predictions(feed, machine())
    assert miss.fix == "go by the measured figure."


def test_a_miss_on_a_changed_machine_says_what_changed():
    [stolen] = missed_predictions(tried((600, 6, 1), (650, 4, 1)), machine())
    [faster] = missed_predictions(tried((1250, 0, 0.8)), machine())
    assert ("took 25% of" in stolen.fix, "25% faster" in faster.fix) == (True, True)
    assert not list(missed_predictions(tried((950, 0, 1)), machine()))
