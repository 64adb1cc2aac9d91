"""What a job does that costs it time or memory, beside its input."""

import pytest

from iopath_bench.pipeline.record.job import Place, Use, Worker
from tests.support.watched import Judged, sampled


@pytest.mark.parametrize(
    ("idle", "method", "raised"),
    [(0.03, "item", set()), (0.5, "item", {"job.host-syncs"}), (0.5, None, {"job.gpu-idle"})],
)
def test_item_counts_only_while_the_gpu_is_idle(idle, method, raised):
    places = (Place(where="train.py:9", method=method, fraction=0.9),)
    job = Judged(sampled(0.01, idle, places=places))
    assert (job.feed.bottleneck, set(job.findings) - {"feed.starvation"}) == ("none", raised)
    assert ("train.py:9" in job.text) == bool(raised)


@pytest.mark.parametrize(
    ("megabytes", "is_raised"),
    [
        ([100 + 20 * n for n in range(16)], True),
        ([100 + 20 * n + 300 * (n % 2) for n in range(16)], True),
        ([100, 500, 900, *[1000] * 13], False),
        ([100, 900] * 8, False),
        ([*[100] * 12, *[900] * 4], False),
        ([100 + n for n in range(16)], False),
    ],
)
def test_only_steady_growth_of_memory_is_raised(megabytes, is_raised):
    memory = tuple((n, size * 10**6) for n, size in enumerate(megabytes))
    job = Judged(sampled(0, 0), workers=(Worker(pid=2, rank_pid=1, use=Use(), memory=memory),))
    assert ("host.memory-growth" in job.findings) == is_raised


@pytest.mark.parametrize(("code", "words"), [(3, "exited with code 3"), (-9, "by signal 9")])
def test_a_job_that_failed_or_was_brief_is_judged_and_said_to_be(code, words):
    job = Judged(sampled(0, batches=10), exit_code=code)
    assert words in job.findings["job.failed"].message
    assert (job.status, job.findings["job.brief"].advisory) == ("pass", True)
