"""Predictions from synthetic trials, against the arithmetic."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iopath_bench.pipeline.record.feed import GpuDecoding
from iopath_bench.system.record.evidence import Evidence
from tests.support.feeds import (
    dataset,
    judged,
    probes,
    stages,
    trial,
)
from tests.support.watched import Judged, loader, rank, sampled, training, workload

COSTS = {"stock": 0.008, "uint8": 0.005, "webdataset": 0.005, "memmap": 0.001}


def run(delivered=2000, storage=100_000, *more, workers=16, ceiling=4000, margin=0.01, **changes):
    trials = stages(delivered, storage, ceiling=ceiling, workers=workers, margin=margin)
    return judged(*trials, *more, workers=workers, **{"sample_cpu_s": COSTS} | changes)


def reads(name, rate, readers):
    return trial(f"storage-{name}", rate, readers=readers, job_cores=0)


def helpful(found):
    return [name for name, fix in found.fixes.items() if fix.helps]


def test_busy_cores_call_for_cheaper_samples_and_not_for_workers_or_disks():
    found = run()
    assert helpful(found) == ["loader-memmap", "more-cores", "loader-uint8", "loader-webdataset"]
    assert found.fixes["loader-uint8"].predicted_samples_per_s == pytest.approx(3200, rel=0.02)
    assert found.fixes["loader-uint8"].limited_next_by == "cpu"
    assert found.feed.needs.cores == pytest.approx(32)
    assert found.feed.needs.storage_bytes_per_s == 440e6


def test_idle_cores_call_for_workers():
    model, job = run(500, workers=4), Judged(sampled(0.5, 0.5, workers=4))
    assert model.fixes["more-workers"].predicted_samples_per_s == pytest.approx(2000, rel=0.05)
    assert job.fixes["more-workers"].predicted_samples_per_s == pytest.approx(3200, rel=0.03)
    assert (model.fixes["more-workers"].how, helpful(job)) == ("--workers 16", ["more-workers"])
    advice = [found.findings["feed.cause"].fix for found in (model, job)]
    assert advice == ["decode once, and map it (--loader memmap).", "raise num_workers."]
    for found in (model, job):
        assert not found.fixes["more-cores"].helps
        assert not found.fixes["faster-storage"].helps


def test_a_cap_on_bytes_is_lifted_by_no_loader():
    more = [*probes(500, 500, 9000), reads("stream", 500, 16), reads("records", 280, 16)]
    assert set(helpful(run(500, 500, *more))) == {"cache", "faster-storage"}


def test_a_cap_on_requests_is_eased_by_fewer_of_them():
    found = run(200, 200, *probes(200, 800, 800), reads("stream", 6000, 16)).fixes
    assert found["loader-uint8"].predicted_samples_per_s == pytest.approx(800, rel=0.02)
    assert found["loader-webdataset"].predicted_samples_per_s == pytest.approx(3200, rel=0.03)
    assert "shuffle" in found["loader-webdataset"].side_effect
    assert not found["more-workers"].helps


def test_latency_is_hidden_by_more_workers_than_cores():
    fix = run(500, 16 / 0.024, reads("more-readers", 64 / 0.024, 64)).fixes["more-workers"]
    assert fix.change.workers == 64
    assert 1750 < fix.predicted_samples_per_s < 2000


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_that_sleeps_needs_workers_and_not_cores(workers):
    fixes = Judged(sampled(0.5, workers=workers, running=0.01 * workers)).feed.fixes
    assert {fix.id: fix.helps for fix in fixes} == {"more-workers": True, "more-cores": False}


def test_other_load_does_not_rule_out_more_workers_for_a_loader_that_only_sleeps():
    seen = Evidence(job_cores=0.05, other_cores=15.95, run_queue_cores=0)
    job = Judged(sampled(0.5, workers=2, running=0.02), evidence=seen)
    assert job.fixes["more-workers"].predicted_samples_per_s == pytest.approx(3200, rel=0.03)


@pytest.mark.parametrize("other_cores", [0, 15.5])
def test_more_cores_are_ruled_out_only_where_some_are_free(other_cores):
    seen = Evidence(job_cores=0.5, other_cores=other_cores, run_queue_cores=1)
    job = Judged(rank(training(0.3, loader=loader(0)), alive=0, running=0), evidence=seen)
    assert job.findings["feed.cause"].message.startswith("No workers")
    assert ("more-cores" in job.fixes) == (not other_cores)
    assert ("host.other-load" in job.findings) == bool(other_cores)


def test_a_prediction_that_rests_on_prefetching_says_to_prefetch():
    tf_data = loader(4, framework="tensorflow", is_pinned=None, is_prefetched=False)
    fix = Judged(rank(training(0.5, loader=tf_data), running=4)).fixes["more-workers"]
    assert (fix.how, fix.change) == ("num_parallel_calls=16, and prefetch()", None)


def test_a_workloads_fix_is_charged_its_copy():
    trials = (trial("ceiling", 4000), trial("delivered", 500), trial("copy", 16_000))
    fix = workload(sampled(0.8, workers=1, running=1), trials=trials).fixes["more-workers"]
    assert fix.predicted_samples_per_s == pytest.approx(3200, rel=0.02)


def test_a_gpus_idleness_alone_promises_no_rate():
    """Its training thread is busy for half of the time, so it can go twice as fast at most."""
    job = Judged(rank(training(0.5, loader=loader(16)), idle=0.67, alive=16, running=15.5))
    assert job.feed.starved_fraction == 0.67
    assert 2900 < job.fixes["more-cores"].predicted_samples_per_s <= 3200


def test_no_more_workers_are_advised_than_a_dataset_has_files_to_stream():
    def with_shards(count):
        return run(
            250, workers=2, sample_cpu_s={}, dataset=dataset(kind="tokens", file_count=count)
        )

    assert with_shards(5).fixes["more-workers"].change.workers == 5
    found = with_shards(2)
    assert found.findings["feed.cause"].message.startswith("Too few shards")
    assert found.findings["feed.cause"].fix == "16 shards or more (with --workers 16)."
    assert "more-workers" not in found.fixes


@pytest.mark.parametrize(
    ("active", "alive", "running"),
    [(1.0, 1, 0.01), (1.0, 4, 0.01), (1.1, 1, 1), (None, 1, 0.01)],
)
def test_workers_that_yield_nothing_call_for_shards(active, alive, running):
    seen = training(0.9, loader=loader(4, is_iterable=True), active_workers=active)
    job = Judged(rank(seen, alive=alive, running=running))
    assert "only 1 of the 4 workers yields" in job.findings["feed.cause"].message
    assert "more-workers" not in job.fixes
    assert job.feed.fixes[0].id == "more-shards"
    assert job.feed.fixes[0].predicted_samples_per_s == pytest.approx(4 * 1600, rel=0.05)


@pytest.mark.parametrize(
    ("shards", "best", "how"),
    [
        (4, "more-shards", "with num_workers=16"),
        (6, "more-workers", "num_workers=6"),
        (1000, "more-workers", "num_workers=16"),
        (None, "more-workers", "num_workers=16, and a shard for each"),
    ],
)
def test_no_more_workers_are_advised_than_there_are_shards(shards, best, how):
    seen = training(0.6, loader=loader(4, is_iterable=True, shards=shards), active_workers=3.9)
    fix = Judged(rank(seen, running=4)).feed.fixes[0]
    assert (fix.id, fix.how) == (best, how)


def test_no_more_cores_are_advised_than_the_shards_workers_can_use():
    model = run(ceiling=9000, sample_cpu_s={}, dataset=dataset(kind="tokens", file_count=20))
    assert "Fix 21 cores (with --workers 20): about 2,500 samples/s." in model.text
    streaming = training(0.8, loader=loader(16, is_iterable=True, shards=20))
    fix = Judged(rank(streaming, alive=16, running=15.5)).fixes["more-cores"]
    assert (fix.title, fix.how) == ("21 cores", "with num_workers=20")


def with_gpu_decoder(samples_per_s, step_meanwhile, delivered=1950, **changes):
    decoding = samples_per_s and GpuDecoding(samples_per_s=samples_per_s, sample_cpu_s=0.0001)
    changes |= {"gpu_decoding": decoding, "sample_cpu_s": COSTS | {"gpu": 0.0002}}
    return run(delivered, 100_000, trial("decoding-ceiling", step_meanwhile), **changes)


def test_decoding_on_the_gpu_is_charged_the_time_that_it_takes_from_the_step():
    # 8,000 samples take a fifth of a second from it, so each adds 25 µs to the step's 250.
    fix = with_gpu_decoder(8000, 3200).fixes["loader-gpu"]
    assert fix.predicted_samples_per_s == pytest.approx(1 / 275e-6, rel=0.01)
    assert (fix.helps, fix.limited_next_by) == (True, "consumer")


def test_a_slow_gpu_decoder_is_not_recommended_and_an_untimed_one_is_not_listed():
    fix = with_gpu_decoder(1600, 3000).fixes["loader-gpu"]
    assert fix.predicted_samples_per_s == pytest.approx(1600, rel=0.01)
    assert (fix.helps, fix.limited_next_by) == (False, "gpu-decoder")
    assert "loader-gpu" not in with_gpu_decoder(None, 3000).fixes


def test_a_job_held_by_the_gpus_decoder_is_not_told_to_add_workers():
    found = with_gpu_decoder(500, 3000, 500, loader="gpu", decodes_on_gpu=True, workers=8)
    assert found.feed.bottleneck == "contention"
    assert "decoder" in found.findings["feed.cause"].message
    assert not found.fixes["more-workers"].helps


def test_a_range_is_widened_by_the_noise_of_the_trials_under_it():
    steady, noisy = (run(margin=margin).fixes["loader-uint8"] for margin in (0.001, 0.2))
    assert steady.predicted_range.low == pytest.approx(0.85 * 3200, rel=0.01)
    assert noisy.predicted_range.low == pytest.approx(0.75 * 3200, rel=0.01)


def test_a_fix_that_only_just_meets_the_demand_may_fall_short_of_it():
    fixes = run(ceiling=3150, margin=0.2).fixes
    assert fixes["loader-uint8"].predicted_range.low == pytest.approx(2400, rel=0.01)
    assert fixes["loader-memmap"].predicted_range.low == pytest.approx(2990, rel=0.01)


def test_the_disk_is_not_said_to_have_room_beside_a_gain_from_a_faster_one():
    assert "The disk has room to spare." in run().text
    ceiling, decode, *_ = stages()
    busy = {"job_cores": 16, "free_cores": 0}
    reading = trial("storage", 6400, readers=16, **busy)  # 2.5 ms of CPU time for each sample
    found = judged(ceiling, decode, trial("delivered", 1520, **busy), reading)
    assert (found.feed.bottleneck, found.fixes["faster-storage"].helps) == ("cpu", True)
    assert "room to spare" not in found.text


@settings(max_examples=25, derandomize=True, deadline=None)
@given(ceiling=st.integers(2500, 9999), workers=st.integers(0, 16), margin=st.floats(0, 0.1))
def test_no_rate_above_the_ceiling_is_predicted_or_printed(ceiling, workers, margin):
    found = run(125 * max(1, workers), ceiling=ceiling, workers=workers, margin=margin)
    for fix in found.feed.fixes:
        low, high = fix.predicted_range.low, fix.predicted_range.high
        assert 0 < low <= fix.predicted_samples_per_s <= high <= ceiling
    printed = re.search(r" Fix .*?about ([\d,]+)", found.text)[1]
    assert int(printed.replace(",", "")) <= ceiling


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    wait=st.floats(0, 0.95),
    idle=st.none() | st.floats(0, 0.95),
    workers=st.integers(1, 16),
    busy=st.floats(0.01, 1),
    saving_s=st.sampled_from([0, 300]),
)
def test_no_fix_outruns_the_step_or_denies_the_cause(wait, idle, workers, busy, saving_s):
    seen = training(wait, loader=loader(workers), phases_s={"checkpoint": saving_s})
    job = Judged(rank(seen, idle=idle, alive=workers, running=workers * busy))
    most = 160_000 / (100 * (1 - min(wait, 1 if idle is None else idle)) + saving_s)
    for fix in job.feed.fixes:
        assert fix.predicted_samples_per_s <= fix.predicted_range.high <= most * 1.0001
        advice = job.findings["feed.cause"].fix
        is_advised = {"more-workers": "num_workers" in advice, "more-cores": "more cores" in advice}
        assert fix.helps or not is_advised.get(fix.id)
