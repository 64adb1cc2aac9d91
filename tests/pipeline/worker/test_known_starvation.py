"""A real DataLoader with a set delay, and a consumer with a set step, against the arithmetic."""

import itertools
import time

import pytest
import torch
from iopath_bench.pipeline.worker.stopwatch import Stopwatch

from iopath_bench.core.settings import Window
from iopath_bench.data.messages import Files
from iopath_bench.data.reference.contract import Request
from iopath_bench.data.reference.torch_batches import open_dataloader
from iopath_bench.models.consumer import PacedConsumer
from iopath_bench.system.timing import Schedule
from tests.support.channels import Inbox
from tests.support.feeds import judged_feed

BATCH_SIZE = 6  # the arithmetic leaves out the hand-over, which can take a slow host 7 ms a batch
DELAY_S = 0.04


def slow_sample(_path):
    time.sleep(DELAY_S)
    return torch.zeros(1)


def schedule(**rounds):
    return Schedule(window=Window(min_s=1.5, max_s=2), precision_fraction=0.01, **rounds)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("workers", "demand", "starved"),
    [(4, 400, 0.75), (4, 125, 0.2), (4, 80, 0), (1, 50, 0.5), (0, 50, 0.5)],
)
@pytest.mark.alone
def test_starvation_is_the_computed_one(workers, demand, starved):
    inbox = Inbox()
    stopwatch, consumer = Stopwatch(inbox, time.monotonic()), PacedConsumer(BATCH_SIZE / demand)
    stopwatch.time_loop("ceiling", itertools.repeat(None), consumer.step, BATCH_SIZE, schedule())
    request = Request(
        files=Files(["unused"] * 600, [0] * 600),
        cold=False,
        batch_size=BATCH_SIZE,
        workers=workers,
        input_size=1,
        seed=0,
        for_gpu=False,
    )
    with open_dataloader(request, slow_sample) as batches:
        rounds = schedule(round_steps=batches.round_batches, drain_steps=batches.prefetch_batches)
        stopwatch.time_loop("delivered", batches.iterator, consumer.step, BATCH_SIZE, rounds)

    feed = judged_feed(*(event.trial for event in inbox.events))
    assert feed.ceiling_samples_per_s == pytest.approx(demand, rel=0.05)
    assert feed.starved_fraction == pytest.approx(starved, abs=0.05)
