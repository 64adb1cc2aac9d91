import pytest
from msgspec.structs import replace

from iopath_bench.pipeline.judge.feed.host import host_findings
from iopath_bench.pipeline.record.feed import SlowTail
from tests.support.feeds import dataset, judged_feed, machine, trial

TAIL = SlowTail(
    median_s=0.004, slowest_s=1, sample_fraction=0.01, time_fraction=0.5, examples=("a",)
)


def named(on=None, seen=(), decode=(), copy=100_000, first_step_s=None, **changes):
    on = on or machine()
    delivered = trial("delivered", 1000, **{"free_cores": 0, "job_cores": 4} | dict(seen))
    feed = judged_feed(
        trial("ceiling", 4000),
        replace(delivered, first_step_s=first_step_s),
        trial("decode", 1000, **dict(decode)),
        trial("storage", 50_000),
        trial("copy", copy),
        on=on,
        **changes,
    )
    return [finding.id.removeprefix("host.") for finding in host_findings(feed, on)]


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (named(sends_float32=True, is_pinned=False, batch_bytes=10**8, first_step_s=4), []),
        (named(machine(cpu_quota_cores=4)), ["cpu-quota"]),
        (named(machine(cpu_quota_cores=12)), []),
        (named(machine(4, cpu_count=64)), ["affinity"]),
        (named(seen={"fewest_worker_cpus": 1}), ["affinity"]),
        (named(seen={"busy_worker_threads": 16}), ["thread-pools"]),
        (named(seen={"workers_started": 16}), ["worker-restarts"]),
        (named(first_step_s=9), ["worker-restarts"]),
        (named(first_step_s=9, dataset=dataset(file_count=10**6)), []),
        (named(decode={"other_cores": 6}), ["other-load"]),
        (named(machine(shared_memory_free_bytes=10**9), batch_bytes=10**8), ["shared-memory"]),
        (named(machine(memory_limit_bytes=10**9), cacheable_bytes=10**8), ["memory-limit"]),
        (named(machine(memory_limit_bytes=10**9), cacheable_bytes=5 * 10**8), []),
        (named(gpu_local_cpus=(16, 17)), ["numa"]),
        (named(gpu_local_cpus=(15, 16)), []),
        (named(copy=20_000, is_pinned=False), ["pageable-copies"]),
        (named(copy=20_000, is_pinned=True, sends_float32=True), ["float32-copies"]),
        (named(slow_tail=TAIL), ["slow-tail"]),
    ],
)
def test_each_host_cause_is_named_when_it_is_there_and_only_then(found, expected):
    assert found == expected
