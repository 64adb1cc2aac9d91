"""Settings and conditions of the host that starve jobs, whatever the bottleneck's name."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.judge.feed.restarts import epoch_s, restart_s
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.system.record.evidence import Evidence
from iopath_bench.system.record.machine import Machine

_THREADS_OF_A_POOL = 4  # a worker has its own and its queue's, and at times another
_BATCHES_IN_FLIGHT_EACH = 2
_NOTICEABLE_FRACTION = 0.05
_OTHER_LOAD_FRACTION = 0.15
_TAIL_TIME_FRACTION = 0.2


def host_findings(feed: Feed, machine: Machine) -> Iterator[Finding]:
    delivered = feed.trial("delivered")
    if delivered is None:
        return
    if feed.bottleneck in ("cpu", "contention", "workers"):
        yield from cpu_findings(machine, delivered.evidence)
    if decode := feed.trial("decode"):  # it reads nothing: the kernel's reading looks like others
        yield from other_load(machine, decode.evidence)
    yield from _shared_memory(feed, machine)
    yield from _restarts(feed)
    yield from _cache_limit(feed, machine)
    yield from _numa(feed, machine)
    yield from _copies(feed)
    yield from _slow_tail(feed)


def host_warning(name: str, subject: str, message: str, fix: str) -> Finding:
    """They explain the verdict, and leave the status to it."""
    return Finding(
        id=f"host.{name}", status="warn", subject=subject, message=message, fix=fix, advisory=True
    )


def cpu_findings(machine: Machine, seen: Evidence) -> Iterator[Finding]:
    """Why a job that is short of CPU time has no more."""
    yield from _cpu_quota(machine, seen)
    yield from _narrow_affinity(machine, seen)
    yield from _thread_pools(seen)


def _cpu_quota(machine: Machine, seen: Evidence) -> Iterator[Finding]:
    quota, allowed = machine.cpu_quota_cores, len(machine.allowed_cpus)
    if quota and quota < allowed and (seen.job_cores or 0) > 0.8 * quota:
        yield host_warning(
            "cpu-quota",
            "CPU quota",
            f"the cgroup allows {units.count(quota, 'core')} of the {allowed} in sight, and the "
            "job uses them up.",
            "raise it (Docker: --cpus; Kubernetes: resources.limits.cpu).",
        )


def _narrow_affinity(machine: Machine, seen: Evidence) -> Iterator[Finding]:
    allowed, present = len(machine.allowed_cpus), machine.cpu_count or 0
    if seen.fewest_worker_cpus and seen.fewest_worker_cpus < allowed:
        yield host_warning(
            "affinity",
            "affinity",
            f"a loader worker may use only {seen.fewest_worker_cpus} of the job's {allowed} CPUs.",
            "an OpenMP runtime may be binding them: set KMP_AFFINITY=disabled OMP_PROC_BIND=false.",
        )
    elif allowed < present and machine.usable_cores == allowed:
        yield host_warning(
            "affinity",
            "affinity",
            f"the job may run on only {allowed} of this machine's {present} CPUs.",
            "widen it (Slurm: --cpus-per-task, also on srun; Docker: --cpuset-cpus; taskset).",
        )


def _thread_pools(seen: Evidence) -> Iterator[Finding]:
    if (threads := seen.busy_worker_threads or 0) >= _THREADS_OF_A_POOL:
        yield host_warning(
            "thread-pools",
            "workers",
            f"one keeps {threads:.0f} threads busy, which fight the other workers for cores.",
            "set OMP_NUM_THREADS=1, and call cv2.setNumThreads(0) or the like in worker_init_fn.",
        )


def other_load(machine: Machine, seen: Evidence) -> Iterator[Finding]:
    others = seen.other_cores or 0
    if others < _OTHER_LOAD_FRACTION * len(machine.allowed_cpus):
        return
    if (seen.stolen_cores or 0) > others / 2:
        taker = "the hypervisor"
        fix = "its share varies, so measure again on a quiet host before you add cores."
    else:
        taker = "other programs"
        fix = "find them with `top`, or measure again when the machine is quiet."
    cpus = units.count(len(machine.allowed_cpus), "CPU")
    message = f"{others:.1f} of the job's {cpus} went elsewhere, mostly to {taker}."
    yield host_warning("other-load", "other load", message, fix)


def _shared_memory(feed: Feed, machine: Machine) -> Iterator[Finding]:
    free, workers = (
        machine.shared_memory_free_bytes,
        feed.workers * feed.rank_count / feed.node_count,
    )
    batch_bytes = feed.batch_size * feed.sample_bytes if feed.decodes_on_gpu else feed.batch_bytes
    needed = (batch_bytes or 0) * workers * _BATCHES_IN_FLIGHT_EACH
    if feed.framework == "torch" and free is not None and free < needed:
        yield host_warning(
            "shared-memory",
            "/dev/shm",
            f"it has {units.size(free)} free, and full queues take {units.size(needed)}: the job "
            "will crash with a bus error once its workers get ahead.",
            "enlarge it (Docker: --shm-size; Kubernetes: a Memory emptyDir at /dev/shm).",
        )


def _restarts(feed: Feed) -> Iterator[Finding]:
    trial, fix = feed.trial("delivered"), "pass persistent_workers=True to the DataLoader."
    started = trial.evidence.workers_started if trial else None
    if started and feed.framework == "torch" and feed.workers:
        yield host_warning(
            "worker-restarts", "workers", f"{started} were started anew mid-run.", fix
        )
    elif lost_s := restart_s(feed):
        message = (
            f"restarting them would add about {units.duration(lost_s)} to each "
            f"{units.duration(epoch_s(feed))} epoch."
        )
        warning = host_warning("worker-restarts", "workers", message, fix)
        yield replace(warning, advisory=feed.bottleneck != "none")  # or the record would pass


def _cache_limit(feed: Feed, machine: Machine) -> Iterator[Finding]:
    limit, total = machine.memory_limit_bytes, feed.dataset.total_bytes
    is_the_reason = limit and feed.cacheable_bytes is not None and feed.cacheable_bytes < total
    if (
        limit
        and is_the_reason
        and not feed.dataset.generated
        and total < machine.memory_bytes - limit
    ):
        yield host_warning(
            "memory-limit",
            "memory limit",
            f"the cgroup's {units.size(limit)} leaves too little to cache the "
            f"{units.size(total)} dataset, so every epoch reads it from storage.",
            f"raise it by {units.size(total)}, which this machine has.",
        )


def _numa(feed: Feed, machine: Machine) -> Iterator[Finding]:
    if feed.gpu_local_cpus and not set(feed.gpu_local_cpus) & set(machine.allowed_cpus):
        yield host_warning(
            "numa",
            "NUMA",
            "none of the job's CPUs is on the GPU's node, so every batch crosses between nodes.",
            f"run it with `taskset -c {_cpu_list(feed.gpu_local_cpus)}`, or with "
            "`numactl --cpunodebind` (Slurm: --gres-flags=enforce-binding).",
        )


def _cpu_list(cpus: Iterable[int]) -> str:
    """As "0-31,64-95"."""
    numbered = groupby(enumerate(sorted(cpus)), lambda pair: pair[1] - pair[0])
    runs = [[cpu for _, cpu in run] for _, run in numbered]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _copies(feed: Feed) -> Iterator[Finding]:
    copy, ceiling = feed.rate("copy"), feed.rate("ceiling")
    if copy is None or ceiling is None or ceiling / copy < _NOTICEABLE_FRACTION:
        return
    cost = f"copying them adds {units.percent(ceiling / copy)} to each step."
    if feed.is_pinned is False:
        fix = "pin them (pin_memory=True; in tf.data, prefetch_to_device)."
        yield host_warning("pageable-copies", "batches", f"they are pageable, and {cost}", fix)
    if feed.sends_float32:
        fix = "send uint8, a quarter of the bytes, and normalise on the GPU."
        yield host_warning("float32-copies", "batches", f"they are float32, and {cost}", fix)


def _slow_tail(feed: Feed) -> Iterator[Finding]:
    tail = feed.slow_tail
    if tail and tail.time_fraction >= _TAIL_TIME_FRACTION:
        yield host_warning(
            "slow-tail",
            "samples",
            f"{tail.sample_fraction:.1%} of them take {units.percent(tail.time_fraction)} of the "
            f"decoding time: up to {units.duration(tail.slowest_s)}, where most take "
            f"{units.duration(tail.median_s)}. Such as {', '.join(tail.examples)}.",
            "shrink those files; or pass in_order=False, so that other batches need not wait.",
        )
