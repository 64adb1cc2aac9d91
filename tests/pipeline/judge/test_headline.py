"""The verdict's own line tells of every large loss, and of noise that could change it."""

import pytest
from msgspec.structs import replace

from iopath_bench.core.findings import Finding
from iopath_bench.core.structs import Interval
from iopath_bench.pipeline.judge.feed.host import host_findings
from iopath_bench.pipeline.judge.feed.workload import qualified
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.system.record.timeline import HostSample, Step, Timeline
from tests.support.feeds import SETTINGS, dataset, judged_feed, machine, record_of, report, trial


def run(delivered, *more, ceiling=None, **changes):
    return judged_feed(ceiling or trial("ceiling", 4000, 0.003), delivered, *more, **changes)


@pytest.mark.parametrize(
    ("rate", "margin", "start"),
    [
        (3880, 0.06, "UNKNOWN the run was too noisy to tell whether resnet50 is fed"),
        (3680, 0.06, "UNKNOWN"),
        (3920, 0.01, "FED"),
        (2103, 0.11, "STARVED"),
        (3240, 0.06, "STARVED"),
    ],
)
def test_noise_costs_the_verdict_only_where_it_could_turn_it(rate, margin, start):
    feed = run(trial("delivered", rate, margin))
    assert report(feed).startswith(start)
    assert (feed.inconclusive == "noise") == start.startswith("UNKNOWN")


def test_a_noisy_rate_gives_the_range_of_the_loss_only_where_it_has_one():
    assert "±11%, and the loss lies between 42% and 53%" in report(
        run(trial("delivered", 2103, 0.11))
    )
    assert "±11% (95% interval)." in report(run(trial("delivered", 40, 0.11)))


def test_an_interval_that_holds_the_failing_threshold_is_in_the_headline():
    assert "(19% lost; 95% interval 14% to 24%)." in report(run(trial("delivered", 3240, 0.06)))


@pytest.mark.parametrize(
    ("rate", "wait_s", "decode", "label"),
    [(5, 0, 400, "FED"), (5, 0, 30, "UNKNOWN"), (4, 0, 400, "UNKNOWN"), (4, 2, 4, "STARVED")],
)
def test_a_cpus_uneven_steps_get_a_verdict_where_its_waits_agree(rate, wait_s, decode, label):
    steps = [Step(time_s=10, samples=50, wait_s=wait_s)]
    delivered = replace(trial("delivered", rate, 0.2), steps=steps)
    ceiling = trial("ceiling", 5, 0.5)
    feed = run(delivered, trial("decode", decode), ceiling=ceiling, consumer="cpu")
    assert report(feed).startswith(label)


@pytest.mark.parametrize(("wait_s", "label"), [(0.1, "FED"), (0.6, "UNKNOWN")])
def test_an_emulated_step_that_never_ran_dry_is_fed_however_its_clock_jitters(wait_s, label):
    steps = [Step(time_s=1, samples=1, wait_s=0), Step(time_s=2, samples=1, wait_s=wait_s)]
    delivered = replace(trial("delivered", 1.99, 0.2), steps=steps)
    assert report(run(delivered, ceiling=trial("ceiling", 2), consumer="emulated")).startswith(
        label
    )


def test_restarts_that_outlast_the_epoch_are_counted_in_the_headline():
    delivered = replace(trial("delivered", 160), first_step_s=0.185)
    job = {"ceiling": trial("ceiling", 160), "batch_size": 4, "workers": 8}
    feed = run(delivered, dataset=dataset(file_count=16), **job)
    assert feed.restarting_samples_per_s == pytest.approx(16 / 0.285)
    assert (
        "(0% lost). That holds only with persistent_workers=True: workers that restart for each "
        "epoch would give about 56.1 (65% lost)."
    ) in report(feed)
    assert [finding.advisory for finding in host_findings(feed, machine())] == [False]
    for unaffected in ({"dataset": dataset(file_count=16_000)}, {"loader": "fast"}):
        assert "persistent" not in report(run(delivered, **job | unaffected))


def test_a_slow_first_epoch_and_a_slow_rank_are_in_the_headline():
    fed = trial("delivered", 3920)
    assert "the first epoch gets 1,000 (75% lost)." in report(run(fed, trial("first-epoch", 1000)))
    uneven = replace(fed, rank_samples_per_s=(*[500] * 7, 420))
    assert "wait for the slowest would get 3,360 (16% lost)." in report(run(uneven, rank_count=8))


def workload_verdict(interval, bytes_from_storage):
    def host(time_s):
        unused = dict.fromkeys(("job_run_queue_s", "busy_cpu_s", "throttled_s"))
        totals = {
            "job_requested_bytes": 9 * time_s,
            "job_storage_bytes": bytes_from_storage * time_s,
        }
        return HostSample(time_s=time_s, job_cpu_s=0, **totals, **unused)

    figures = {"starved_fraction": 0.02, "starved_interval": interval, "bottleneck": "none"}
    feed = JobFeed(name="job.py:build", consumer="gpu", trials=(trial("delivered", 9),), **figures)
    record = record_of(feed, [Finding(id="feed.starvation", status="pass", subject="", message="")])
    record.timeline = Timeline(host=[host(1), host(2)], gpu=[])
    return qualified(record, feed, SETTINGS)[1][0]


def test_a_workload_that_is_fed_from_the_page_cache_says_so():
    assert "a cold first epoch may be slower" in workload_verdict(Interval(0.01, 0.03), 0).message
    assert workload_verdict(Interval(0.01, 0.03), 9).message == ""


def test_a_noisy_workload_has_no_verdict():
    assert workload_verdict(Interval(0, 0.12), 9).status == "unknown"
