"""The trials against the arithmetic, on a fake clock."""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from iopath_bench.core.profiles import load_profile
from iopath_bench.core.settings import Window
from iopath_bench.data.reference.contract import Batches
from iopath_bench.models import consumer
from iopath_bench.pipeline.messages import OnEveryRank, TimedJob
from iopath_bench.pipeline.worker import trials
from iopath_bench.system.record.timeline import Step
from tests.support.channels import Inbox

BATCH_SIZE, MAKING_S = 6, 0.24


class Clock:
    now_s = 0.0

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += max(0, seconds)


def trials_for(channel, **flags):
    job = TimedJob(settings=load_profile(saturate=flags).saturate, clock_origin_s=0)
    return trials.Trials(job, channel, lambda _batch: BATCH_SIZE)


def loader(clock, workers):
    """As a DataLoader: the workers take turns, and each may be two batches ahead."""
    free_at_s, taken_at_s = [clock.now_s] * workers, [clock.now_s] * 2 * workers
    for worker in itertools.cycle(range(workers)):
        free_at_s[worker] = max(free_at_s[worker], taken_at_s.pop(0)) + MAKING_S
        clock.sleep(free_at_s[worker] - clock.now_s)
        taken_at_s.append(clock.now_s)
        yield None


@pytest.mark.parametrize(
    ("workers", "demand", "delivered"), [(4, 400, 100), (4, 125, 100), (4, 80, 80), (1, 50, 25)]
)
def test_a_set_delay_and_a_set_step_give_the_computed_rates(
    monkeypatch, workers, demand, delivered
):
    clock = Clock()
    for module in (trials, consumer):
        monkeypatch.setattr(module, "time", clock)
    timer, step = trials_for(Inbox(), emulate=demand), consumer.PacedConsumer(BATCH_SIZE / demand)
    ceiling = timer.ceiling(step, itertools.repeat(None))
    batches = Batches(
        iterator=loader(clock, workers), round_batches=workers, prefetch_batches=2 * workers
    )
    fed = timer.fed("delivered", batches, step.step)
    assert (ceiling.samples_per_s, ceiling.margin_fraction) == (pytest.approx(demand), 0)
    assert (fed.samples_per_s, fed.first_step_s) == pytest.approx((delivered, MAKING_S))


@pytest.mark.timeout(30)
@pytest.mark.parametrize("in_lockstep", [False, True])
def test_ranks_keep_going_until_the_last_is_done_and_their_rates_add_up(in_lockstep):
    meeting, all_reduce, values, steps = threading.Barrier(2), threading.Barrier(2), [0, 0], [0, 0]

    def run(rank):
        def gather(value=None):
            values[rank] = value
            meeting.wait()
            gathered = list(values)
            meeting.wait()
            return gathered

        def advance():
            """The first rank's clock says that it is done in a tenth of the steps."""
            steps[rank] += 1
            all_reduce.wait(10) if in_lockstep else time.sleep(0.001)
            return Step(time_s=steps[rank] * (0.1, 0.01)[rank], samples=1, wait_s=None)

        inbox = Inbox()
        inbox.ranks = SimpleNamespace(count=2, gather=gather)
        timer = trials_for(inbox)
        timer.in_lockstep = in_lockstep
        return timer.time("storage", advance, Window(min_s=1, max_s=1), readers=3)

    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(run, range(2))
    assert first.rank_samples_per_s == second.rank_samples_per_s == pytest.approx((10, 100))
    assert (first.samples_per_s, first.readers) == (pytest.approx(110), 6)
    assert steps[0] == steps[1] if in_lockstep else steps[0] > 16


def test_each_rank_sees_only_its_own_gpu_and_as_its_first(monkeypatch):
    monkeypatch.setattr(os, "environ", {"LOCAL_RANK": "1"})
    monkeypatch.setattr(trials, "Ranks", lambda _: SimpleNamespace(local_rank=1, gather=list))
    trials.run_on_every_rank(OnEveryRank(jobs=[], rendezvous=("", 0), gpus=("4", "5")), Inbox())
    assert os.environ == {"LOCAL_RANK": "0", "CUDA_VISIBLE_DEVICES": "5"}
