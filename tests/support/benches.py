"""Quick settings for the benchmarks, and the small models of tests/jobs/small_models.py."""

from benchmarks.rigs.running import PROJECT, QUICK
from iopath_bench.core.profiles import load_profile


def quick(**settings):
    short = {"window": {"min_s": 0.05, "max_s": 0.1}, "warm_up_s": 0.1, "device": "cpu"}
    return load_profile(QUICK, bench=short | settings)


def small(name):
    return f"{PROJECT}/tests/jobs/small_models.py:{name}"


def by_id(record):
    return {finding.id: finding for finding in record.findings}
