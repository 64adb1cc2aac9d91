import sys

import pytest

from benchmarks.rigs.running import PROJECT, QUICK

pytestmark = pytest.mark.gpu

JOB = """
import sys, time, torch
sample_s, reads_back = float(sys.argv[1]), int(sys.argv[2])

class Samples:
    def __len__(self): return 10**6
    def __getitem__(self, index): return time.sleep(sample_s) or torch.ones(4)

large, end = torch.randn(8192, 8192, device="cuda"), time.monotonic() + 8
for batch in torch.utils.data.DataLoader(Samples(), 8, num_workers=2, pin_memory=True):
    batch = batch.cuda(non_blocking=True)
    for _ in range(reads_back):
        batch.sum().item()
    if not reads_back:
        (large @ large).sum().item()
    if time.monotonic() > end:
        break
"""


@pytest.mark.parametrize(
    ("sample_s", "reads_back", "bottleneck", "warnings"),
    [
        (0, 0, "none", set()),
        (0.05, 0, "workers", {"feed.starvation", "feed.cause"}),
        (0, 2000, "none", {"job.host-syncs"}),
    ],
)
def test_a_real_gpus_idleness_gets_its_cause(iopath, sample_s, reads_back, bottleneck, warnings):
    record = iopath("watch", "--json", sys.executable, "-c", JOB, sample_s, reads_back).record
    feed, counted = record["feed"], [one for one in record["findings"] if not one["advisory"]]
    assert (feed["consumer"], feed["bottleneck"], feed["blind_spots"]) == ("gpu", bottleneck, [])
    assert {one["id"] for one in counted if one["status"] != "pass"} == warnings


def test_a_workload_is_replayed_on_the_gpu(iopath):
    workload = f"{PROJECT}/examples/torch_workload.py:build"
    feed = iopath("saturate", "--workload", workload, "--profile", QUICK, "--json").record["feed"]
    assert (feed["consumer"], feed["bottleneck"]) == ("gpu", "workers")
    timed = [stage["name"] for stage in feed["stages"] if stage["samples_per_s"]]
    assert timed == ["decode", "copy"]  # its loader reads no file
