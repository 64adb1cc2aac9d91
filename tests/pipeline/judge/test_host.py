"""What lies behind a bottleneck is named, for every target that has the evidence."""

import pytest
from msgspec.structs import replace

from iopath_bench.pipeline.record.feed import SlowTail
from iopath_bench.system.record.evidence import Evidence
from tests.support.feeds import (
    dataset,
    judged,
    machine,
    trial,
)
from tests.support.watched import Judged, rank, sampled, training, workload

TAIL = SlowTail(
    median_s=0.004, slowest_s=1, sample_fraction=0.01, time_fraction=0.5, examples=("a",)
)


def host_findings(found):
    return [name.removeprefix("host.") for name in found.findings if name.startswith("host.")]


def run(seen=(), decode=(), copy=100_000, first_step_s=None, **changes):
    delivered = trial("delivered", 1000, **{"free_cores": 0, "job_cores": 4} | dict(seen))
    return judged(
        trial("ceiling", 4000),
        replace(delivered, first_step_s=first_step_s),
        trial("decode", 1000, **dict(decode)),
        trial("storage", 50_000),
        trial("copy", copy),
        **changes,
    )


@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        ({"sends_float32": True, "is_pinned": False, "batch_bytes": 10**8, "first_step_s": 4}, []),
        ({"on": machine(cpu_quota_cores=4)}, ["cpu-quota"]),
        ({"on": machine(cpu_quota_cores=12)}, []),
        ({"on": machine(4, cpu_count=64)}, ["affinity"]),
        ({"seen": {"fewest_worker_cpus": 1}}, ["affinity"]),
        ({"seen": {"busy_worker_threads": 16}}, ["thread-pools"]),
        ({"seen": {"workers_started": 16}}, ["worker-restarts"]),
        ({"first_step_s": 9}, ["worker-restarts"]),
        ({"first_step_s": 9, "dataset": dataset(file_count=10**6)}, []),
        ({"decode": {"other_cores": 6}}, ["other-load"]),
        ({"on": machine(shared_memory_free_bytes=10**9), "batch_bytes": 10**8}, ["shared-memory"]),
        ({"on": machine(memory_limit_bytes=10**9), "cacheable_bytes": 10**8}, ["memory-limit"]),
        ({"on": machine(memory_limit_bytes=10**9), "cacheable_bytes": 5 * 10**8}, []),
        ({"gpu_local_cpus": (16, 17)}, ["numa"]),
        ({"gpu_local_cpus": (15, 16)}, []),
        ({"copy": 20_000, "is_pinned": False}, ["pageable-copies"]),
        ({"copy": 70_000, "is_pinned": False}, ["pageable-copies"]),
        ({"copy": 90_000, "is_pinned": False}, []),
        ({"copy": 20_000, "is_pinned": True, "sends_float32": True}, ["float32-copies"]),
        ({"slow_tail": TAIL}, ["slow-tail"]),
    ],
)
def test_each_host_cause_is_named_when_it_is_there_and_only_then(planted, expected):
    assert host_findings(run(**planted)) == expected


def test_numa_advice_names_only_the_gpus_own_cpus():
    local = (*range(32), *range(64, 96), 99)
    found = run(gpu_local_cpus=local, on=machine(allowed_cpus=[*range(32, 48)]))
    assert "`taskset -c 0-31,64-95,99`" in found.findings["host.numa"].fix


def test_cpus_that_the_job_leaves_idle_are_not_called_too_few():
    narrow = machine(16, cpu_count=64)
    model, job = run({"free_cores": 12}, on=narrow), Judged(sampled(0.5, workers=4), on=narrow)
    assert [(one.feed.bottleneck, host_findings(one)) for one in (model, job)] == [
        ("workers", [])
    ] * 2


def test_a_worker_that_is_bound_to_one_cpu_is_named_while_others_are_free():
    bound = {"job_cores": 4, "free_cores": 12, "fewest_worker_cpus": 1}
    for found in (run(bound), Judged(sampled(0.5, workers=4), evidence=Evidence(**bound))):
        assert (found.feed.bottleneck, host_findings(found)) == ("workers", ["affinity"])


def test_a_workload_is_told_of_its_copies_and_its_numa_node():
    trials = (trial("ceiling", 4000), trial("delivered", 3300), trial("copy", 20_000))
    found = workload(sampled(0), trials=trials, gpu_local_cpus=(16, 17))
    assert host_findings(found) == ["numa", "pageable-copies"]


def test_workers_that_start_once_in_a_brief_job_are_not_called_restarted():
    brief = training(0, phases_s={"steady": 0}, batches=0, samples=0)
    seen = Evidence(job_cores=1, other_cores=0, run_queue_cores=0, workers_started=4)
    assert "host.worker-restarts" not in Judged(rank(brief, alive=1), evidence=seen).findings


@pytest.mark.parametrize(("started", "expected"), [(4, []), (40, ["worker-restarts"])])
def test_from_outside_restarts_show_in_the_count_of_workers(started, expected):
    seen = Evidence(job_cores=1, workers_started=started)
    assert host_findings(Judged(rank(None), evidence=seen)) == expected
