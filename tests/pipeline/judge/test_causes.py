"""The cause fits the evidence, whichever parts of it are there."""

import pytest
from msgspec.structs import replace

from iopath_bench.pipeline.record.feed import GpuDecoding
from iopath_bench.pipeline.record.job import Use
from iopath_bench.system.record.evidence import Evidence
from tests.support.feeds import (
    judged,
    machine,
    probes,
    trial,
)
from tests.support.watched import Judged, loader, rank, sampled, training, workload


def run(delivered, *more, free=0, storage=50_000, decode=6000, decode_free=0, **changes):
    return judged(
        trial("ceiling", 4000),
        trial("delivered", delivered, free_cores=free, job_cores=8),
        trial("storage", storage, readers=16),
        trial("decode", decode, free_cores=decode_free),
        *more,
        **changes,
    )


FEW_WORKERS = {"free": 11, "decode": 410, "decode_free": 11}


@pytest.mark.parametrize(
    ("delivered", "more", "seen", "bottleneck"),
    [
        (3850, [], {"free": 8}, "none"),
        (1500, [], {"decode": 1600}, "cpu"),
        (400, [], FEW_WORKERS | {"workers": 4}, "workers"),
        (3700, [trial("copy", 60_000)], {"free": 6}, "transfer"),
        (3000, [trial("copy", 60_000)], {"free": 6}, "contention"),
        (300, probes(1200, 1300, 1300), {"free": 14, "storage": 310}, "storage-latency"),
        (180, probes(182, 182, 4880), {"free": 14, "storage": 182}, "storage-bandwidth"),
        (55, probes(55, 200, 200), {"free": 14, "storage": 55}, "storage-iops"),
        (55, [], {"free": 14, "storage": 55}, "unknown"),
        (400, probes(900, 900, 9e3), FEW_WORKERS | {"storage": 900}, "workers"),
        (1500, probes(9000, 9000, 9000), {"decode": 1600, "storage": 4000}, "cpu"),
        (1500, [], {"free": 6, "decode": 1600}, "cpu"),  # decoding alone fills the cores
        (1500, [], {"free": None, "decode": 1600}, "unknown"),
    ],
)
def test_the_stages_alone_name_the_bottleneck(delivered, more, seen, bottleneck):
    found = run(delivered, *more, **seen)
    assert found.feed.bottleneck == bottleneck
    assert ("feed.cause" in found.findings) == (bottleneck != "none")


@pytest.mark.parametrize(("copy", "bottleneck"), [(5000, "contention"), (3000, "transfer")])
def test_a_copy_beside_the_step_limits_only_where_it_is_the_slower(copy, bottleneck):
    assert run(3000, trial("copy", copy), free=6, loader="fast").feed.bottleneck == bottleneck


def with_a_fast_decode_stage(*more, **changes):
    cores = {"job_cores": 6, "free_cores": 10}
    fed = trial("ceiling", 4000), trial("decode", 9000, **cores), trial("delivered", 2000, **cores)
    return judged(*fed, trial("storage", 90_000, readers=16), *more, **changes)


def test_a_copy_that_is_too_slow_alone_is_not_called_fast_enough():
    cause = with_a_fast_decode_stage(trial("copy", 3000), loader="fast").findings["feed.cause"]
    assert cause.subject == "transfer"
    assert cause.fix == "check the GPU's link with `iopath check-links`."


@pytest.mark.parametrize(("rate", "start"), [(3000, "The GPU's decoder"), (5000, "Contention")])
def test_a_gpu_decoder_that_is_too_slow_alone_is_not_called_fast_enough(rate, start):
    decoder = GpuDecoding(samples_per_s=rate, sample_cpu_s=0.0001)
    found = with_a_fast_decode_stage(loader="gpu", decodes_on_gpu=True, gpu_decoding=decoder)
    assert found.findings["feed.cause"].message.startswith(start)


def both(delivered, decode, workers, *, cores, ranks=1, consumer):
    """One run with every core busy, as a catalog model's and as a user's function's."""
    full = {"job_cores": cores, "other_cores": 0, "free_cores": 0, "run_queue_cores": 0}
    trials = (
        trial("ceiling", 4000),
        trial("delivered", delivered, **full),
        trial("storage", 90_000, readers=16),
        trial("decode", decode, **full),
    )
    alike = {"on": machine(cores), "consumer": consumer}
    waiting = sampled(1 - delivered / 4000, workers=workers, running=min(workers, cores / ranks))
    return (
        judged(*trials, workers=workers, rank_count=ranks, **alike),
        workload(*[waiting] * ranks, trials=trials, evidence=Evidence(**full), **alike),
    )


@pytest.mark.parametrize(
    ("seen", "begins"),
    [
        # The step's threads spin while it loads, and workers would load beside it.
        ({"decode": 3000, "workers": 0, "cores": 16, "consumer": "cpu"}, "No workers"),
        # Each rank has one core, so a worker would have none.
        ({"decode": 3000, "workers": 0, "cores": 2, "ranks": 2, "consumer": "gpu"}, "CPU"),
        ({"decode": 9000, "workers": 4, "cores": 16, "consumer": "cpu"}, "Contention: each stage"),
        ({"decode": 9000, "workers": 16, "cores": 16, "consumer": "gpu"}, "CPU"),
    ],
)
def test_a_model_and_a_function_get_the_same_cause_from_the_same_evidence(seen, begins):
    for found in both(2000, **seen):
        assert found.findings["feed.cause"].message.startswith(begins)


@pytest.mark.parametrize(
    ("wait", "more", "begins"),
    [
        (0.5, [trial("copy", 4000)], "The host-to-device copy"),
        (0.01, [], "Contention: the loop hardly waits"),
        (0.5, [], "Too few workers: with 4"),
    ],
)
def test_a_ceiling_shows_the_time_that_is_lost_without_waiting(wait, more, begins):
    trials = (trial("ceiling", 3200), trial("delivered", 1600), *more)
    found = workload(sampled(wait, workers=4), trials=trials)
    assert found.findings["feed.cause"].message.startswith(begins)


@pytest.mark.parametrize(("running", "bottleneck"), [(1.05, "contention"), (1.95, "workers")])
def test_workers_that_rest_and_are_seldom_waited_for_are_not_too_few(running, bottleneck):
    waits = {"steady_wait_cpu_s": 1, "boundary_wait_s": 2.2, "epoch_boundaries": 17}
    seen = sampled(0.036, workers=2, running=running, **waits)
    seen = replace(seen, own=replace(seen.own, main_run_queue_s=2.5))
    assert Judged(seen).feed.bottleneck == bottleneck


@pytest.mark.parametrize(
    ("is_persistent", "begins", "fixes"),
    [(False, "The workers restart", ["persistent-workers"]), (True, "The loader starts each", [])],
)
def test_waits_at_epoch_boundaries_are_not_blamed_on_the_workers_count(
    is_persistent, begins, fixes
):
    boundaries = {"phases_s": {"epoch-boundary": 50}, "boundary_wait_s": 50, "epoch_boundaries": 10}
    job = Judged(rank(training(loader=loader(is_persistent=is_persistent), **boundaries)))
    assert job.findings["feed.cause"].message.startswith(begins)
    assert (list(job.fixes), "host.worker-restarts" in job.findings) == (fixes, bool(fixes))


@pytest.mark.parametrize(
    ("job_cores", "bottleneck", "begins"), [(0.6, "workers", "Too few shards"), (15, "cpu", "CPU")]
)
def test_workers_that_yield_nothing_are_named_on_full_cores_too(job_cores, bottleneck, begins):
    seen = training(0.9, loader=loader(4, is_iterable=True), active_workers=1.0)
    busy = Evidence(job_cores=job_cores, other_cores=16 - job_cores, run_queue_cores=1)
    job = Judged(rank(seen, alive=1, running=0.1), evidence=busy)
    cause = job.findings["feed.cause"].message
    assert job.feed.bottleneck == bottleneck
    assert cause.startswith(begins)
    assert "only 1 of the 4 workers yields" in cause
    assert ("host.other-load" in job.findings) == (bottleneck == "workers")


def test_pinning_is_not_advised_to_a_loader_that_pins():
    def advice(is_pinned):
        seen = training(0.5, loader=loader(is_pinned=is_pinned), steady_wait_cpu_s=45)
        return Judged(rank(seen, idle=0.5)).findings["feed.cause"].fix

    assert ("pin_memory" in advice(False), "pin_memory" in advice(True)) == (True, False)


@pytest.mark.parametrize(("blind_spots", "bottleneck"), [([], "cpu"), (["cgroup"], "unknown")])
def test_workers_that_queue_are_called_pinned_unless_a_quota_may_be_hidden(blind_spots, bottleneck):
    workers = Use(alive_s=400, cpu_s=100, run_queue_s=300)
    job = Judged(rank(training(0.7), workers=workers), blind_spots=blind_spots)
    assert (job.feed.bottleneck, job.feed.fixes) == (bottleneck, ())


def test_a_loader_of_an_unknown_kind_is_not_told_of_a_setting_that_it_may_lack():
    job = Judged(rank(training(0.5, loader=loader(None, framework=None)), running=4))
    assert (job.feed.bottleneck, "num_workers" in job.text) == ("workers", False)


def test_a_generator_that_hides_its_workers_is_not_told_how_many_to_have():
    hidden = training(0.5, loader=loader(None, framework=None, is_pinned=None))
    job = Judged(rank(hidden, alive=1, running=0.1))
    assert "num_workers" not in job.text
    assert "more-workers" not in [fix.id for fix in job.feed.fixes]


@pytest.mark.parametrize(("share", "is_blamed"), [(0.3, False), (0.36, True)])
def test_unpacking_is_blamed_from_a_third_of_the_wait(share, is_blamed):
    found = Judged(sampled(0.5, steady_wait_cpu_s=50 * share))
    assert ("unpacking" in found.findings["feed.cause"].message) is is_blamed
