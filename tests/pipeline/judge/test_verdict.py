import pytest

from iopath_bench.pipeline.judge.feed.evidence import evidence_for
from iopath_bench.pipeline.judge.feed.findings import feed_findings
from iopath_bench.system.record.timeline import GpuSample, HostSample, Timeline
from iopath_bench.system.record.volume import Volume
from tests.support.feeds import SETTINGS, judged_feed, machine, trial


def feed(delivered, *, free=0, storage=50_000, decode=6000, decode_free=0, more=(), **changes):
    return judged_feed(
        trial("ceiling", 4000),
        trial("delivered", delivered, free_cores=free, job_cores=8),
        trial("storage", storage, readers=16),
        trial("decode", decode, free_cores=decode_free),
        *(trial(name, rate, readers=64) for name, rate in dict(more).items()),
        **changes,
    )


def probes(more_readers, whole, small):
    names = ("storage-more-readers", "storage-whole-files", "storage-small-requests")
    return zip(names, (more_readers, whole, small), strict=True)


def findings(judged, medium="local"):
    volume = Volume(
        path="/d", mount_point="/", filesystem="x", source="y", options=[], medium=medium
    )
    return {one.id: one for one in feed_findings(judged, machine(), volume, SETTINGS)}


@pytest.mark.parametrize(
    ("judged", "bottleneck"),
    [
        (feed(3850, free=8), "none"),
        (feed(1500, decode=1600), "cpu"),
        (feed(400, free=11, decode=410, decode_free=11, workers=4), "workers"),
        (feed(3700, free=6, more={"copy": 60_000}), "transfer"),
        (feed(3000, free=6, more={"copy": 60_000}), "contention"),
        (feed(300, free=14, storage=310, more=probes(1200, 1300, 1300)), "storage-latency"),
        (feed(180, free=14, storage=182, more=probes(182, 182, 4880)), "storage-bandwidth"),
        (feed(55, free=14, storage=55, more=probes(55, 200, 200)), "storage-iops"),
        (feed(55, free=14, storage=55), "unknown"),
        (
            feed(400, free=11, decode=410, decode_free=11, storage=900, more=probes(900, 900, 9e3)),
            "workers",
        ),
        (feed(1500, decode=1600, storage=4000, more=probes(9000, 9000, 9000)), "cpu"),
        (feed(1500, free=None, decode=1600), "unknown"),
    ],
)
def test_the_bottleneck(judged, bottleneck):
    assert judged.bottleneck == bottleneck
    assert ("feed.cause" in findings(judged)) == (bottleneck != "none")


@pytest.mark.parametrize(
    ("delivered", "status"), [(4100, "pass"), (3810, "pass"), (3790, "warn"), (3190, "fail")]
)
def test_five_percent_warns_and_twenty_fails(delivered, status):
    assert feed(delivered).starved_fraction == pytest.approx(max(0, 1 - delivered / 4000))
    assert findings(feed(delivered))["feed.starvation"].status == status


def test_other_load_does_not_hide_storage_that_the_job_waits_for():
    waiting = {"free_cores": 0, "job_cores": 0.2, "run_queue_cores": 0.1}
    judged = judged_feed(
        trial("ceiling", 4000),
        trial("decode", 1000, free_cores=0),
        trial("delivered", 30, **waiting),
        trial("storage", 31, readers=16, **waiting),
        trial("storage-more-readers", 120, readers=64, **waiting),
    )
    assert judged.bottleneck == "storage-latency"


@pytest.mark.parametrize(
    ("delivered", "more", "bottleneck"),
    [
        (720, probes(4200, 4200, 4200), "storage-latency"),
        (600, probes(1000, 1000, 23_000), "storage-bandwidth"),
        (300, probes(4200, 4200, 4200), "cpu"),
    ],
)
def test_busy_cores_do_not_hide_reads_that_take_most_of_the_time(delivered, more, bottleneck):
    assert feed(delivered, storage=1000, decode=2300, more=more).bottleneck == bottleneck


def test_an_unfinished_run_has_no_verdict():
    judged = judged_feed(trial("storage", 9000))
    assert (judged.starved_fraction, judged.bottleneck, findings(judged)) == (None, "unknown", {})


@pytest.mark.parametrize(("margin", "is_noisy"), [(0.02, False), (0.2, True), (None, True)])
def test_a_noisy_run_says_so(margin, is_noisy):
    judged = judged_feed(trial("ceiling", 4000), trial("delivered", 1000, margin))
    assert ("feed.noisy" in findings(judged)) == is_noisy


@pytest.mark.parametrize(
    ("medium", "share", "status"),
    [
        ("local", 0.99, "pass"),
        ("local", 0.4, "warn"),
        ("local", None, "unknown"),
        ("unknown", 0.0, "unknown"),
        ("memory", 1.0, "warn"),
    ],
)
def test_cold_reads_pass_only_where_they_were_shown(medium, share, status):
    judged = judged_feed(trial("delivered", 1000, storage_read_fraction=share))
    assert findings(judged, medium)["feed.cold-reads"].status == status


def test_a_cpu_run_estimates_what_share_of_each_accelerator_it_could_feed():
    supplies = {one.accelerator: one for one in feed(5, decode=1235, consumer="cpu").supplies}
    assert supplies["a100"].supplied_fraction == pytest.approx(0.5)


def test_evidence_comes_from_the_trials_own_window():
    def host(time_s):
        return HostSample(
            time_s=time_s,
            job_cpu_s=3 * time_s if time_s <= 10 else 1000,
            job_run_queue_s=None,
            job_requested_bytes=100 * time_s,
            job_storage_bytes=25 * time_s,
            busy_cpu_s=5 * time_s,
            throttled_s=None,
        )

    def gpu(time_s):
        busy = 0.4 if 0 < time_s <= 10 else 1.0
        return GpuSample(
            time_s=time_s,
            utilization_fraction=busy,
            sm_activity_fraction=None,
            power_w=None,
            sm_clock_hz=None,
        )

    timeline = Timeline(host=list(map(host, range(15))), gpu=list(map(gpu, range(15))))
    evidence = evidence_for(trial("delivered", 1), timeline, machine())
    assert (evidence.job_cores, evidence.free_cores, evidence.storage_read_fraction) == (
        3,
        11,
        0.25,
    )
    assert evidence.gpu_utilization_fraction == pytest.approx(0.4)
    assert (evidence.sm_activity_fraction, evidence.run_queue_cores) == (None, None)
    assert evidence_for(trial("delivered", 1), timeline, machine(cpu_quota_cores=4)).free_cores == 1
