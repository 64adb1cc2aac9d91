"""Predictions from made-up trials, against the arithmetic."""

import pytest
from msgspec.structs import replace

from iopath_bench.data.catalog import loaders_for
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.pipeline.judge.feed.calibration import Calibration
from iopath_bench.pipeline.judge.feed.causes import explain_cause
from iopath_bench.pipeline.judge.feed.fixes import needs, ranked_fixes
from iopath_bench.pipeline.judge.feed.parts import part_findings
from iopath_bench.pipeline.judge.feed.pipeline import Pipeline, Reads
from iopath_bench.pipeline.record.feed import GpuDecoding
from iopath_bench.system.record.pci import Link
from tests.support.feeds import judged_feed, machine, trial

COSTS = {"stock": 0.008, "uint8": 0.005, "webdataset": 0.005, "memmap": 0.001}


def run(delivered, storage, *more, workers=16, **changes):
    """On 16 cores, where a sample takes 8 ms and the GPU wants 4,000 a second."""

    def timed(name, rate, cpu_s, **fields):
        return trial(name, rate, job_cores=rate * cpu_s, free_cores=16 - rate * cpu_s, **fields)

    return judged_feed(
        timed("ceiling", 4000, 0),
        timed("decode", 125 * workers, 0.008),
        timed("delivered", delivered, 0.008),
        timed("storage", storage, 0, readers=workers),
        *(timed(name, rate, 0, readers=readers) for name, rate, readers in more),
        workers=workers,
        sample_cpu_s=COSTS,
        **changes,
    )


def known(feed):
    return Calibration(feed=feed, machine=machine(), loaders=loaders_for("images", "torch"), fio=[])


def fixes(feed, links=()):
    return {fix.id: fix for fix in ranked_fixes(known(feed), list(links))}


def helpful(feed):
    return [name for name, fix in fixes(feed).items() if fix.helps]


def test_busy_cores_call_for_cheaper_samples_and_not_for_workers_or_disks():
    feed = run(2000, 100_000)
    assert helpful(feed) == ["loader-memmap", "more-cores", "loader-uint8", "loader-webdataset"]
    assert fixes(feed)["loader-uint8"].predicted_samples_per_s == pytest.approx(3200, rel=0.02)
    assert fixes(feed)["loader-uint8"].limited_next_by == "cpu"
    assert needs(known(feed)).cores == pytest.approx(32)
    assert needs(known(feed)).storage_bytes_per_s == 440e6


def test_idle_cores_call_for_workers():
    found = fixes(run(500, 100_000, workers=4))
    assert found["more-workers"].how == "--workers 16"
    assert found["more-workers"].predicted_samples_per_s == pytest.approx(2000, rel=0.05)
    assert not found["more-cores"].helps


def test_a_cap_on_bytes_is_lifted_by_no_loader():
    probes = [("storage-more-readers", 500, 64), ("storage-whole-files", 500, 64)]
    probes += [("storage-stream", 500, 16), ("storage-records", 280, 16)]
    assert set(helpful(run(500, 500, *probes))) == {"cache", "faster-storage"}


def test_a_cap_on_requests_is_eased_by_fewer_of_them():
    probes = [("storage-more-readers", 200, 64), ("storage-whole-files", 800, 64)]
    found = fixes(run(200, 200, *probes, ("storage-stream", 6000, 16)))
    assert found["loader-uint8"].predicted_samples_per_s == pytest.approx(800, rel=0.02)
    assert found["loader-webdataset"].predicted_samples_per_s == pytest.approx(3200, rel=0.03)
    assert "shuffle" in found["loader-webdataset"].side_effect
    assert not found["more-workers"].helps


def test_latency_is_hidden_by_more_workers_than_cores():
    fix = fixes(run(500, 16 / 0.024, ("storage-more-readers", 64 / 0.024, 64)))["more-workers"]
    assert fix.change.workers == 64
    assert 1750 < fix.predicted_samples_per_s < 2000


def test_a_fixs_own_trial_never_changes_its_prediction():
    feed = run(2000, 100_000)
    tried = replace(trial("fix", 99), fix="loader-uint8")
    assert fixes(replace(feed, trials=(*feed.trials, tried))) == fixes(feed)


@pytest.mark.parametrize(
    ("delivered", "copy", "verdict"), [(2000, 40_000, "harmless"), (1000, 1333, "costs")]
)
def test_a_degraded_link_is_said_to_cost_samples_or_not(delivered, copy, verdict):
    link = DeviceLink(
        address="0000:01:00.0",
        name="",
        kind="gpu",
        essential=True,
        verdict="degraded",
        status="fail",
        capable=Link(16, 16),
        path_bytes_per_s=2e9,
    )
    feed = run(delivered, 100_000, ("copy", copy, None), gpu_address=link.address)
    feed = replace(feed, fixes=tuple(fixes(feed, [link]).values()))
    assert [finding.id for finding in part_findings(feed, [link], None)] == [f"feed.link-{verdict}"]


def test_the_slowest_rank_is_named_with_what_it_would_cost_in_step():
    delivered = replace(trial("delivered", 2500), rank_samples_per_s=(1000, 500, 1000))
    [finding] = part_findings(judged_feed(trial("ceiling", 4000), delivered), [], None)
    assert (finding.subject, "1,500 in all" in finding.message) == ("rank 1", True)


@pytest.mark.parametrize(
    ("workers", "wait_s", "expected"), [(1, 0.03, 25), (2, 0, 200), (8, 0, 200), (2000, 0.03, 200)]
)
def test_the_model_meets_the_cases_with_a_plain_answer(workers, wait_s, expected):
    costs = {"copy_s": 0, "step_cpu_s": 0, "loader_cpu_s": 0.01, "reads": Reads(wait_s=wait_s)}
    pipeline = Pipeline(ceiling_samples_per_s=1e6, cores=2, workers=workers, **costs)
    assert pipeline.rate() == pytest.approx(expected, rel=0.001)


def with_gpu_decoder(samples_per_s, step_meanwhile, delivered=1950, **changes):
    decoding = GpuDecoding(samples_per_s=samples_per_s, sample_cpu_s=0.0001)
    meanwhile = ("decoding-ceiling", step_meanwhile, None)
    feed = run(delivered, 100_000, meanwhile, gpu_decoding=decoding, **changes)
    return replace(feed, sample_cpu_s=COSTS | {"gpu": 0.0002})


def test_decoding_on_the_gpu_is_charged_the_time_that_it_takes_from_the_step():
    # 8,000 samples take a fifth of a second from it, so each adds 25 µs to the step's 250.
    fix = fixes(with_gpu_decoder(8000, 3200))["loader-gpu"]
    assert fix.predicted_samples_per_s == pytest.approx(1 / 275e-6, rel=0.01)
    assert (fix.helps, fix.limited_next_by) == (True, "consumer")


def test_a_slow_gpu_decoder_is_not_recommended_and_an_untimed_one_is_not_listed():
    feed = with_gpu_decoder(1600, 3000)
    fix = fixes(feed)["loader-gpu"]
    assert fix.predicted_samples_per_s == pytest.approx(1600, rel=0.01)
    assert (fix.helps, fix.limited_next_by) == (False, "gpu-decoder")
    assert "loader-gpu" not in fixes(replace(feed, gpu_decoding=None))


def test_a_job_held_by_the_gpus_decoder_is_not_told_to_add_workers():
    feed = with_gpu_decoder(500, 3000, 500, loader="gpu", decodes_on_gpu=True, workers=8)
    assert feed.bottleneck == "contention"
    assert "decoder" in explain_cause(feed, machine())[0]
    assert not fixes(feed)["more-workers"].helps
