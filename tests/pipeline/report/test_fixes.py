"""No line about a fix contradicts another."""

from tests.support.feeds import judged, stages, trial, tried

FULLY_FED = "Then only the training loop itself would limit."


def report(*more, ceiling=4000, uint8=0.008):
    """Only `loader-memmap` helps, of the fixes that software can apply, unless uint8 is cheaper."""
    costs = {"stock": 0.008, "uint8": uint8, "memmap": 0.001}
    return judged(*stages(ceiling=ceiling), *more, sample_cpu_s=costs).text


def test_rounding_does_not_pass_the_ceiling():
    assert "(--loader memmap): about 3,996 samples/s." in report(ceiling=3996)


def test_a_fix_that_fell_short_is_not_said_to_leave_nothing():
    assert f"3,950 samples/s, measured. {FULLY_FED}" in report(tried("loader-memmap", 3950))
    text = report(tried("loader-memmap", 3000))
    assert "3,000 samples/s, measured. 25% would still be lost." in text


def test_a_fix_that_a_slow_copy_holds_back_is_not_said_to_leave_nothing():
    text = report(trial("copy", 4000))
    assert "about 3,200 samples/s. 20% would still be lost." in text
    assert FULLY_FED not in text


def test_a_fix_that_did_not_help_when_tried_is_no_longer_advised():
    text = report(tried("loader-memmap", 1900), tried("loader-uint8", 3100), uint8=0.005)
    assert "Or send uint8, not float32 (--loader uint8): 3,100 samples/s, measured." in text
    assert "1,900 did not help" in text
    assert "--loader memmap" not in text
