"""Makes up the readings and reports of a long job, as fast as an `Observation` takes them."""

import random

from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.judge.job.verdict import with_verdict
from iopath_bench.pipeline.measure.inbox import Call, Report
from iopath_bench.pipeline.measure.observation import Observation
from iopath_bench.pipeline.measure.reader import Reading
from iopath_bench.pipeline.record.job import JobFeed, JobLoader
from iopath_bench.system.record.timeline import DiskSample, GpuSample, NodeSample
from iopath_bench.system.run import recording
from iopath_bench.system.sampling.process_tree import Process
from tests.support.feeds import machine

PERIOD_S, TICKS_IN_AN_EPOCH, WAIT_FRACTION = 0.2, 300, 0.25
LOADER = JobLoader(framework="torch", name="Made", batch_size=256, workers=4, is_persistent=False)
FIRST_PID = 10**7  # above any real process's


def simulate(seconds, *, ranks, disks):
    """Each rank takes a step in each period, and starts new workers for each epoch."""
    seen, rng = Observation(0), random.Random(0)
    pids = range(FIRST_PID, FIRST_PID + ranks)
    for tick in range(round(seconds / PERIOD_S)):
        for rank, pid in enumerate(pids):
            seen.hear(pid, _report(tick, rank, rng))
        seen.take(_reading(tick, pids, disks, rng))
    settings = load_profile().watch
    with recording("watch", settings, None) as run:
        feed = seen.fill_in(JobFeed(name="made up", consumer="gpu", starved_is_estimate=True))
        run.record.machine = machine(64)
        run.record.feed = with_verdict(feed, run.record.machine, settings)
        run.record.timeline = seen.history.timeline()
    return run.record


def _report(tick, rank, rng):
    start_ns = round(tick * PERIOD_S * 1e9)
    end_ns = start_ns + round(rng.uniform(0, 2 * WAIT_FRACTION) * PERIOD_S * 1e9)
    opens = [Call("open", 0, start_ns, start_ns)] * (tick % TICKS_IN_AN_EPOCH == 0)
    return Report(
        time_ns=end_ns,
        loaders=() if tick else (LOADER,),
        calls=(*opens, Call("fetch", 0, start_ns, end_ns, 1000, 256)),
        place=(f"train.py:{rng.randrange(5000)}", None),
        rank=rank,
    )


def _reading(tick, pids, disks, rng):
    time_s = round(tick * PERIOD_S + rng.random() / 100, 6)
    first_worker = pids.stop + tick // TICKS_IN_AN_EPOCH * len(pids) * LOADER.workers
    workers = {first_worker + n: pids[n % len(pids)] for n in range(len(pids) * LOADER.workers)}
    used = {"alive_s": PERIOD_S, "cpu_s": 0.19, "run_queue_s": 0.01, "storage_bytes": 7_654_321}
    addresses = {pid: f"0000:{pid - pids.start:02x}:00.0" for pid in pids}
    total = tick * 1234.567
    return Reading(
        time_s=time_s,
        elapsed_s=PERIOD_S if tick else 0,
        node=NodeSample(
            time_s=time_s,
            **dict.fromkeys(NodeSample.__struct_fields__[1:6], total),
            available_memory_bytes=10**12,
            cached_bytes=10**11,
        ),
        disks=[
            DiskSample(
                time_s=time_s,
                name=f"nvme{n}n1",
                **dict.fromkeys(("reads", "read_bytes", "writes", "written_bytes"), tick * 10**7),
                **dict.fromkeys(("read_wait_s", "write_wait_s", "busy_s"), total),
            )
            for n in range(disks)
        ],
        gpus=[
            GpuSample(
                time_s=time_s,
                address=address,
                utilization_fraction=rng.uniform(0.4, 0.8),
                sm_activity_fraction=rng.random(),
                power_w=700 * rng.random(),
                sm_clock_hz=2e9 * rng.random(),
                memory_used_bytes=8 * 10**10,
                received_bytes_per_s=1e10 * rng.random(),
                sent_bytes_per_s=1e9 * rng.random(),
            )
            for address in addresses.values()
        ],
        processes=[
            Process(pid=pid, parent=1, name="python", is_forked=False, used=used, threads_cpu_s={})
            for pid in (*pids, *workers)
        ],
        workers=workers,
        host={"busy_s": 10.0, "stolen_s": 0.0},
        memory_bytes={rng.choice(list(workers)): 10**9},
        gpus_of={pid: [address] for pid, address in addresses.items()},
    )
