"""Says what a reason means for this job, and what to try."""

from iopath_bench.core import units
from iopath_bench.pipeline.judge.job.loading import Loading, loading_of
from iopath_bench.pipeline.judge.job.reasons import Reason, cap_reached, lacks_shards
from iopath_bench.pipeline.record.job import JobFeed, JobLoader, Training
from iopath_bench.system.record.machine import Machine

_FIXED: dict[Reason, tuple[str, str | None]] = {
    "unknown-loader": (
        "Cores are free, and the loader does not use them.",
        "make more batches at once, and ahead of the step.",
    ),
    "pinned-workers": (
        "CPU: the workers queue for the cores that they may use, while others are free.",
        "widen their affinity, or that of their rank.",
    ),
    "python-ops": (
        "The GIL: the pipeline calls Python, so its calls and the step take turns.",
        "replace tf.py_function and tf.numpy_function with TensorFlow's own operations.",
    ),
    "slowed-step": (
        "Contention: the loop hardly waits, and yet the step is slower beside the loader.",
        "leave the training process a core of its own, and move work out of it.",
    ),
    "copy": (
        "The copy to the GPU: each step waits for its batch to cross the link.",
        "pin the batches, send uint8 and normalise on the GPU, or copy on a second stream.",
    ),
    "unseen": ("The evidence does not decide.", None),
}


def explain_reason(reason: Reason, feed: JobFeed, machine: Machine) -> tuple[str, str | None]:
    """Workers that yield nothing are named whatever the reason, as they would limit next."""
    message, fix = _explain(reason, feed, machine)
    loading = loading_of(feed, feed.worst_rank) if feed.ranks and feed.judged_s else None
    if loading and loading.idle_workers and reason != "few-shards":
        message += f" There are also too few shards: {_yielding(loading)}."
    return message, fix


def _explain(reason: Reason, feed: JobFeed, machine: Machine) -> tuple[str, str | None]:
    if reason in _FIXED:
        return _FIXED[reason]
    rank = feed.worst_rank
    loading, training = loading_of(feed, rank), rank.training
    used = units.number(round(feed.evidence.job_cores or 0, 2))
    cores = f"{used} of the {units.count(machine.usable_cores, 'usable core')}"
    loader = training.loader if training else None
    can_pin = feed.consumer == "gpu" and loader and loader.is_pinned is False
    pin = ", or pass pin_memory=True" if can_pin else ""
    match reason:
        case "restarts" | "refills" if training:
            return _epochs(reason, training)
        case "storage":
            return _storage(feed, loading)
        case "full-cores":
            return (
                f"CPU: no core is free, and this job gets {cores}.",
                "give the job more cores, or make each sample cheaper to load.",
            )
        case "receiving":
            return (
                "The training thread: it spends its wait unpacking what the workers send.",
                f"send fewer and larger tensors: bigger batches, and no small objects{pin}.",
            )
        case "overheads":
            return (
                "Overheads: the workers keep up, and the time goes in taking their batches, "
                "starting epochs and waiting for a core.",
                f"send smaller batches (uint8, not float32){pin}.",
            )
        case "late-batches":
            return (
                f"Late batches: no rank waits for more than "
                f"{units.percent(rank.starved_fraction or 0)} of its time, but they are late in "
                "turn, and each step waits for the last.",
                "queue more batches ahead (prefetch_factor), or even out the samples' cost.",
            )
        case "few-shards":
            return _shards(loading)
        case _:
            return _workers(reason, loading, loader, cores)


def _workers(
    reason: Reason, loading: Loading, loader: JobLoader | None, cores: str
) -> tuple[str, str]:
    setting = loader.workers_setting if loader else "num_workers"
    more = f"raise {setting}"
    if loader and loader.framework == "tensorflow" and not loader.is_prefetched:
        more += ", and add prefetch()"
    if loader and loader.is_iterable:
        more += ", and give each worker shards of its own"
    if reason == "no-workers":
        return "No workers: the training thread loads every batch itself.", f"{more}."
    if reason == "sleeping-workers":
        is_dataloader = loader is None or loader.is_pinned is not None
        return (
            f"The workers sleep for {units.percent(loading.asleep_fraction or 0)} of their "
            "time, and not on files: on the network, a lock, or one slow sample.",
            f"{more}{'; for slow samples, pass in_order=False' if is_dataloader else ''}.",
        )
    count = f"with {loading.workers}, " if loading.workers else ""
    return f"Too few workers: {count}the job uses {cores}.", f"{more}."


def _shards(loading: Loading) -> tuple[str, str]:
    if not loading.idle_workers:
        return (
            "Too few shards: a further worker would have none to read.",
            "split the dataset into more shards, and then add workers.",
        )
    return (
        f"Too few shards: {_yielding(loading)}.",
        "split the dataset into more shards of like size, at least one for each worker.",
    )


def _yielding(loading: Loading) -> str:
    active = loading.workers or 0
    verb = "yields" if active == 1 else "yield"
    return f"only {active} of the {active + loading.idle_workers} workers {verb} samples"


def _epochs(reason: Reason, training: Training) -> tuple[str, str]:
    count = max(1, training.epoch_boundaries)
    cost = (
        f"{units.duration(training.boundary_wait_s / count)} of each "
        f"{units.duration(training.judged_s / count)} epoch"
    )
    if reason == "restarts":
        return (
            f"The workers start anew for each epoch, which takes {cost}.",
            "pass persistent_workers=True to the DataLoader.",
        )
    return (
        f"The loader starts each epoch empty, and filling it takes {cost}.",
        "let it run on across epochs: a sampler that repeats, or tf.data's repeat().",
    )


def _storage(feed: JobFeed, loading: Loading) -> tuple[str, str]:
    waits = f"the loader waits for files for {units.percent(loading.blocked_fraction)} of its time"
    whose = "the job's cgroup caps" if cap_reached(feed) else "a test of those files found a cap on"
    match feed.bottleneck:
        case "storage-bandwidth":
            return (
                f"Storage bandwidth: {waits}, and {whose} the bytes read.",
                "use faster storage, smaller files, or enough memory to cache the dataset.",
            )
        case "storage-iops":
            return (
                f"Storage requests: {waits}, and {whose} their number.",
                "pack the files into large shards, or use a volume with more IOPS.",
            )
        case "storage-latency":
            proof = "more readers got more" if feed.probed_file_bytes else "mostly to open them"
            fix = "use more workers than cores, or pack the files into large shards."
            if lacks_shards(feed, loading):
                fix = "split the dataset into more shards, so that more workers can read at once."
            return f"Storage latency: {waits}; {proof}.", fix
        case _:
            return (
                f"Storage: {waits}. Watching alone cannot tell a cap from latency.",
                "run `iopath storage` on the data's file system, once the job has ended.",
            )
