import pytest

TIMED_TEST = """
import time
from types import SimpleNamespace

import psutil
import pytest

attempts = []

@pytest.fixture(autouse=True)
def hypervisor(monkeypatch):
    times = lambda: SimpleNamespace(steal={stolen_cores} * time.monotonic())
    monkeypatch.setattr(psutil, "cpu_times", times)

@pytest.mark.{mark}
def test_timed():
    attempts.append(time.sleep(0.01))
    assert len(attempts) > {misses}
"""


@pytest.mark.parametrize(
    ("mark", "stolen_cores", "misses", "outcomes"),
    [
        ("alone", 1, 1, {"passed": 1, "rerun": 1}),
        ("alone", 1, 99, {"failed": 1, "rerun": 2}),
        ("alone", 0, 1, {"failed": 1}),
        ("slow", 1, 1, {"failed": 1}),
    ],
)
def test_only_a_timed_test_on_a_noisy_host_runs_again_and_it_must_pass(
    pytester, mark, stolen_cores, misses, outcomes
):
    pytester.makeini("[pytest]\nmarkers =\n alone\n slow")
    pytester.makepyfile(TIMED_TEST.format(mark=mark, stolen_cores=stolen_cores, misses=misses))
    assert pytester.runpytest("-p", "tests.support.noisy_host").parseoutcomes() == outcomes
