"""Settings and conditions of the host that starve jobs, whatever the bottleneck's name."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.judge.causes import Cause
from iopath_bench.pipeline.judge.estimate import MIN_JUDGED_S
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.record.feed import Feed

_THREADS_OF_A_POOL = 4  # a worker has its own and its queue's, and at times another
_QUOTA_USED_FRACTION = 0.8
_BATCHES_IN_FLIGHT_EACH = 2
_MIN_COPY_FRACTION, _MIN_OTHER_LOAD_FRACTION, _MIN_TAIL_FRACTION = 0.05, 0.15, 0.2


def host_findings(known: Measurements, cause: Cause | None) -> Iterator[Finding]:
    if known.own and known.feed.trial("delivered") is None:
        return
    if known.feed.bottleneck in ("cpu", "contention", "workers"):
        yield from _cpu_limits(known)
    yield from _other_load(known, cause)
    yield from _worker_restarts(known, cause)
    yield from _placement_and_copies(known)
    if known.own:
        yield from _memory_limits(known, known.own)
        yield from _slow_tail(known.own)


def _warning(finding_id: str, subject: str, message: str, fix: str) -> Finding:
    """They explain the verdict, and leave the status to it."""
    return Finding(finding_id, "warn", subject, message, fix, advisory=True)


def _cpu_limits(known: Measurements) -> Iterator[Finding]:
    machine, seen = known.machine, known.counters
    quota, allowed = machine.cpu_quota_cores, len(machine.allowed_cpus)
    if quota and quota < allowed and (seen.job_cores or 0) > _QUOTA_USED_FRACTION * quota:
        limit = f"{units.count(quota, 'core')} of the {allowed} visible"
        message = f"the cgroup allows {limit}, and the job uses them up."
        fix = "raise it (Docker: --cpus; Kubernetes: resources.limits.cpu)."
        yield _warning("host.cpu-quota", "CPU quota", message, fix)
    is_narrow = machine.usable_cores == allowed < (machine.cpu_count or 0)
    if 0 < (fewest := seen.fewest_worker_cpus or 0) < allowed:
        message = f"a loader worker may use only {fewest} of the job's {allowed} CPUs."
        fix = (
            "an OpenMP runtime may be binding them: set KMP_AFFINITY=disabled OMP_PROC_BIND=false."
        )
        yield _warning("host.affinity", "affinity", message, fix)
    elif is_narrow and (known.feed.bottleneck == "cpu" or known.cores_are_full):
        message = f"the job may run on only {allowed} of this machine's {machine.cpu_count} CPUs."
        fix = "widen it (Slurm: --cpus-per-task, also on srun; Docker: --cpuset-cpus; taskset)."
        yield _warning("host.affinity", "affinity", message, fix)
    if (threads := seen.busy_worker_threads or 0) >= _THREADS_OF_A_POOL:
        message = f"one keeps {threads:.0f} threads busy, which fight the other workers for cores."
        fix = "set OMP_NUM_THREADS=1, and call cv2.setNumThreads(0) or the like in worker_init_fn."
        yield _warning("host.thread-pools", "workers", message, fix)


def _other_load(known: Measurements, cause: Cause | None) -> Iterator[Finding]:
    """The kernel's reading for the job looks like other load, as does a worker's last work."""
    seen, cpus = known.counters, len(known.machine.allowed_cpus)
    if known.own and (decode := known.feed.trial("decode")):
        seen = decode.evidence  # it reads nothing
    elif seen.workers_started or not (cause and _wants_cores(known, cause)):
        return
    if (others := seen.other_cores or 0) < _MIN_OTHER_LOAD_FRACTION * cpus:
        return
    taker, fix = (
        "other programs",
        "find them with `top`, or measure again when the machine is quiet.",
    )
    if (seen.stolen_cores or 0) > others / 2:
        taker = "the hypervisor"
        fix = "its share varies, so measure again on a quiet host before you add cores."
    message = f"{others:.1f} of the job's {units.count(cpus, 'CPU')} were taken, mostly by {taker}."
    yield _warning("host.other-load", "other load", message, fix)


def _wants_cores(known: Measurements, cause: Cause) -> bool:
    only_sleeps = known.loading and known.loading.is_mostly_asleep and not known.cores_are_full
    wants_workers = cause.remedies in (("more-workers",), ("more-shards",))
    return cause.bottleneck in ("cpu", "contention") or (wants_workers and not only_sleeps)


def _worker_restarts(known: Measurements, cause: Cause | None) -> Iterator[Finding]:
    feed, own, job, loading = known.feed, known.own, known.job, known.loading
    started, is_advisory = known.counters.workers_started or 0, True
    if job and (loading is None or job.judged_s < MIN_JUDGED_S):
        return
    if loading and known.training:
        share, small = loading.restart_fraction, known.thresholds.warn_starved_fraction
        if not (cause and (share >= small or "persistent-workers" in cause.remedies)):
            return
        share = min(share, feed.starved_fraction or share)  # a GPU's queue hides the rest
        message = f"starting them for each epoch takes {units.percent(share)} of the training."
    elif job and started > 2 * sum(one.workers.alive_s for one in job.ranks) / job.judged_s > 0:
        message = f"{started} were started in {units.duration(job.judged_s)}."
    elif own and started and own.framework == "torch" and own.workers:
        message = f"{started} were restarted during the run."
    elif own and own.restarting_samples_per_s and own.delivered_samples_per_s:
        samples = own.dataset.sample_count
        epoch_s = samples / own.delivered_samples_per_s
        added = units.duration(samples / own.restarting_samples_per_s - epoch_s)
        message = (
            f"restarting them would add about {added} to each {units.duration(epoch_s)} epoch."
        )
        is_advisory = feed.bottleneck != "none"  # or the record would pass
    else:
        return
    fix = "pass persistent_workers=True to the DataLoader."
    yield Finding("host.worker-restarts", "warn", "workers", message, fix, is_advisory)


def _placement_and_copies(known: Measurements) -> Iterator[Finding]:
    feed, copy = known.feed, None if known.overlaps_the_copy else known.feed.rate("copy")
    if feed.gpu_local_cpus and not set(feed.gpu_local_cpus) & set(known.machine.allowed_cpus):
        message = (
            "none of the job's CPUs is on the GPU's node, so every batch crosses between nodes."
        )
        fix = (
            f"run it with `taskset -c {_cpu_list(feed.gpu_local_cpus)}`, or with "
            "`numactl --cpunodebind` (Slurm: --gres-flags=enforce-binding)."
        )
        yield _warning("host.numa", "NUMA", message, fix)
    if not copy or (share := (feed.ceiling_samples_per_s or 0) / copy) < _MIN_COPY_FRACTION:
        return
    cost = f"copying them to the GPU adds {units.percent(share)} to each step."
    if known.loader and known.loader.is_pinned is False:
        fix = "pin them (pin_memory=True; in tf.data, prefetch_to_device)."
        yield _warning("host.pageable-copies", "batches", f"they are pageable, and {cost}", fix)
    if known.own and known.own.sends_float32:
        fix = "send uint8, a quarter of the bytes, and normalise on the GPU."
        yield _warning("host.float32-copies", "batches", f"they are float32, and {cost}", fix)


def _cpu_list(cpus: Iterable[int]) -> str:
    """As "0-31,64-95"."""
    numbered = groupby(enumerate(sorted(cpus)), lambda pair: pair[1] - pair[0])
    runs = [[cpu for _, cpu in run] for _, run in numbered]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _memory_limits(known: Measurements, feed: Feed) -> Iterator[Finding]:
    machine, workers = known.machine, feed.workers * feed.rank_count / feed.node_count
    batch_bytes = feed.batch_size * feed.sample_bytes if feed.decodes_on_gpu else feed.batch_bytes
    free, needed = (
        machine.shared_memory_free_bytes,
        (batch_bytes or 0) * workers * _BATCHES_IN_FLIGHT_EACH,
    )
    if feed.framework == "torch" and free is not None and free < needed:
        message = (
            f"it has {units.size(free)} free, and full queues take {units.size(needed)}: the job "
            "will crash with a bus error once its workers get ahead."
        )
        fix = "enlarge it (Docker: --shm-size; Kubernetes: a Memory emptyDir at /dev/shm)."
        yield _warning("host.shared-memory", "/dev/shm", message, fix)
    limit, total = machine.memory_limit_bytes, feed.dataset.total_bytes
    is_uncached = not feed.dataset.generated and (feed.cacheable_bytes or total) < total
    if limit and is_uncached and total < machine.memory_bytes - limit:
        message = (
            f"the cgroup's {units.size(limit)} leaves too little to cache the "
            f"{units.size(total)} dataset, so every epoch reads it from storage."
        )
        fix = f"raise it by {units.size(total)}, which this machine has."
        yield _warning("host.memory-limit", "memory limit", message, fix)


def _slow_tail(feed: Feed) -> Iterator[Finding]:
    if (tail := feed.slow_tail) and tail.time_fraction >= _MIN_TAIL_FRACTION:
        message = (
            f"{tail.sample_fraction:.1%} of them take {units.percent(tail.time_fraction)} of the "
            f"decoding time: up to {units.duration(tail.slowest_s)}, where most take "
            f"{units.duration(tail.median_s)}. Such as {', '.join(tail.examples)}."
        )
        fix = "shrink those files; or pass in_order=False, so that other batches need not wait."
        yield _warning("host.slow-tail", "samples", message, fix)
