"""A pytest plugin: a timed test that misses while the hypervisor holds the cores runs again."""

import time

import psutil
import pytest

MAX_STOLEN_CORES = 0.2
RERUNS = 2


class NoisyHostError(AssertionError):
    pass


def pytest_itemcollected(item):
    if item.get_closest_marker("alone"):
        item.add_marker(pytest.mark.flaky(reruns=RERUNS, only_rerun=NoisyHostError.__name__))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    began_s, stolen_s = time.monotonic(), psutil.cpu_times().steal
    try:
        return (yield)
    except AssertionError as miss:
        cores = (psutil.cpu_times().steal - stolen_s) / (time.monotonic() - began_s)
        if item.get_closest_marker("alone") and cores > MAX_STOLEN_CORES:
            raise NoisyHostError(f"missed, while the hypervisor took {cores:.1f} cores") from miss
        raise
