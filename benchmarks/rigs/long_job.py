"""Synthetic readings and reports of a long job, as fast as an `Observation` takes them."""

import random

from msgspec.structs import replace

from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.judge.diagnosis import diagnose
from iopath_bench.pipeline.measure.observation import Observation
from iopath_bench.pipeline.measure.reports import Call, Report
from iopath_bench.pipeline.measure.usage import Interval
from iopath_bench.pipeline.record.job import JobFeed, JobLoader
from iopath_bench.system.record.timeline import DiskSample, GpuSample, HostSample, NodeSample
from iopath_bench.system.run import recording
from iopath_bench.system.sampling.processes import Process
from iopath_bench.system.sampling.sampler import Reading, Sampler

PERIOD_S, TICKS_IN_AN_EPOCH, WAIT_FRACTION = 0.2, 300, 0.25
LOADER = JobLoader(framework="torch", name="Data", batch_size=256, workers=4, is_persistent=False)
FIRST_PID = 10**7  # above any real process's


def simulate(seconds, *, ranks, disks):
    """Each rank takes a step in each period, and starts new workers for each epoch."""
    profile, rng = load_profile(), random.Random(0)
    pids = range(FIRST_PID, FIRST_PID + ranks)
    gpus_of = {pid: [f"0000:{rank:02x}:00.0"] for rank, pid in enumerate(pids)}
    with recording("watch", profile.watch, None) as run:
        history, record = Sampler(run.now, "job").history, run.record
        seen, earlier = Observation(history, 0), None
        for tick in range(round(seconds / PERIOD_S)):
            for rank, pid in enumerate(pids):
                seen.add_report(pid, _report(tick, rank, rng))
            now = _reading(tick, pids, gpus_of, disks, rng)
            history.add([now.host, now.node, *now.disks, *now.gpus])
            sizes = {rng.choice(list(now.workers)): 10**9}
            seen.add_interval(
                Interval(earlier=earlier or now, later=now, gpus_of=gpus_of, memory_bytes=sizes)
            )
            earlier = now
        record.machine = replace(record.machine, allowed_cpus=list(range(64)), cpu_quota_cores=None)
        feed = JobFeed(name="synthetic", consumer="gpu", starved_is_estimate=True)
        record.feed, record.timeline = seen.fill_in(feed, record.machine), history.timeline()
        record.feed = diagnose(record, profile).feed
    return record


def _report(tick, rank, rng):
    start_ns = round(tick * PERIOD_S * 1e9)
    end_ns = start_ns + round(rng.uniform(0, 2 * WAIT_FRACTION) * PERIOD_S * 1e9)
    opens = [Call("open", 0, start_ns, start_ns)] * (tick % TICKS_IN_AN_EPOCH == 0)
    return Report(
        time_ns=end_ns,
        loaders=() if tick else (LOADER,),
        calls=(*opens, Call("fetch", 0, start_ns, end_ns, 1000, 256)),
        location=(f"train.py:{rng.randrange(5000)}", None),
        rank=rank,
    )


def _reading(tick, pids, gpus_of, disks, rng):
    time_s = round(tick * PERIOD_S + rng.random() / 100, 6)
    first_worker = pids.stop + tick // TICKS_IN_AN_EPOCH * len(pids) * LOADER.workers
    workers = {first_worker + n: pids[n % len(pids)] for n in range(len(pids) * LOADER.workers)}
    used = {"alive_s": PERIOD_S, "cpu_s": 0.19, "run_queue_s": 0.01, "storage_bytes": 7_654_321}
    total = tick * 1234.567
    return Reading(
        time_s=time_s,
        host=HostSample(
            time_s=time_s,
            **dict.fromkeys(("job_cpu_s", "busy_cpu_s"), tick * 0.19 * (len(pids) + len(workers))),
            **dict.fromkeys(("job_requested_bytes", "job_storage_bytes"), tick * 10**8),
            job_run_queue_s=tick * 0.4,
            throttled_s=None,
        ),
        node=NodeSample(
            time_s=time_s,
            **dict.fromkeys(NodeSample.COUNTERS, total),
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
            for [address] in gpus_of.values()
        ],
        processes=[
            Process(pid=pid, parent=1, name="python", is_forked=False, used=used)
            for pid in (*pids, *workers)
        ],
        workers=workers,
    )
