"""One view serves a catalog model, a user's function and a watched job."""

from msgspec.structs import replace

from iopath_bench.pipeline.report.feed import record_view
from iopath_bench.report.view import Bars, Facts, Findings, Headline, Table, TimeChart
from iopath_bench.system.record.timeline import GpuSample, HostSample, ProgressSample, Timeline
from tests.support.feeds import judged, stages, trial, volume
from tests.support.watched import Judged, sampled, workload

GPU = "0000:3b:00.0"


def timeline():
    """Ten seconds, of which the job's GPU is busy for half, beside another job's busy one."""
    unread = dict.fromkeys(("job_run_queue_s", "job_requested_bytes", "busy_cpu_s", "throttled_s"))
    gauges = dict.fromkeys(("sm_activity_fraction", "power_w", "sm_clock_hz"))
    seconds = range(11)
    return Timeline(
        host=[
            HostSample(time_s=t, job_cpu_s=4 * t, job_storage_bytes=10**6 * t, **unread)
            for t in seconds
        ],
        gpu=[
            GpuSample(time_s=t, address=address, utilization_fraction=busy, **gauges)
            for t in seconds
            for address, busy in ((GPU, 0.5), ("0000:af:00.0", 1))
        ],
        progress=[ProgressSample(time_s=t, pid=1, samples=1600 * t, wait_s=t / 2) for t in seconds],
    )


def chart_of(found):
    blocks = record_view(replace(found.record, timeline=timeline()))
    [chart] = [block for block in blocks if isinstance(block, TimeChart)]
    return {one.label: (round(one.fractions[9], 2), one.summary) for one in chart.series}


def test_the_answer_comes_first_then_the_fixes_and_findings_and_then_the_details():
    trials = (trial("ceiling", 3200), trial("delivered", 1600))
    found = workload(sampled(0.5, workers=4), trials=trials, exit_code=1)
    kinds = [type(block) for block in found.blocks]
    assert kinds == [Headline, Facts, Bars, Table, Findings, Table, Facts]


def test_a_workload_shows_its_storage_its_ranks_and_its_disk_as_a_model_does():
    delivered = trial("delivered", 1600, storage_read_fraction=1)
    trials = (
        trial("ceiling", 3200),
        replace(delivered, rank_samples_per_s=(810, 790)),
        trial("storage", 9000),
    )
    sizes = {"probed_file_bytes": 110_000, "stored_sample_bytes": 110_000}
    alike = {"cache": "cold", "consumer": "emulated", "volume": volume()}
    for found in (
        workload(trials=trials, **sizes, **alike),
        judged(*trials, rank_count=2, **alike),
    ):
        for words in (
            "2 emulated GPUs",
            "cold, 110 kB 9,000",
            "990 MB/s",
            "← slowest",
            "ext4 at /",
        ):
            assert words in found.text


def test_the_limiting_stage_is_marked():
    [bars] = [block for block in judged(*stages()).blocks if isinstance(block, Bars)]
    assert [bar.label for bar in bars.bars if bar.status == "fail"] == ["decode, 16 workers"]


def test_a_watched_jobs_chart_has_its_own_gpu_and_no_other():
    assert chart_of(Judged(sampled(0.5, 0.5, workers=4))) == {
        "samples/s": (1, "0 to 1,600"),
        "in next()": (0.5, "0 to 100%"),
        "GPU busy": (0.5, "0 to 100%"),
        "cores": (0.25, "0 to 16"),
        "disk reads": (1, "0 to 1.0 MB/s"),
    }


def test_a_chart_is_drawn_against_the_ceiling_where_there_is_one():
    trials = (
        trial("ceiling", 4000, gpu_utilization_fraction=1),
        trial("delivered", 1600, gpu_utilization_fraction=0.5),
    )
    for found in (judged(*trials), workload(sampled(0.5, 0.5), trials=trials)):
        chart = chart_of(found)
        assert chart["samples/s"] == (0.4, "40% of the ceiling")
        assert chart["GPU busy"][1] == "50%; 100% at the ceiling"


def test_storage_that_cannot_be_counted_in_samples_is_given_in_bytes():
    trials = (trial("ceiling", 3200), trial("delivered", 3200), trial("storage", 300))
    text = workload(sampled(0), trials=trials, probed_file_bytes=10**6).text
    assert "Reads 300 MB/s, timed alone." in text
    assert "storage, cold" not in text


def test_ranks_are_listed_once_and_equal_ones_have_no_slowest():
    trials = (
        trial("ceiling", 3200),
        replace(trial("delivered", 3200), rank_samples_per_s=(1600, 1600.1)),
    )
    for found in (workload(sampled(0), sampled(0), trials=trials), judged(*trials, rank_count=2)):
        assert found.text.count("rank process samples/s") + found.text.count("rank samples/s") == 1
        assert "slowest" not in found.text
