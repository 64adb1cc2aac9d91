"""Says what a bottleneck means on this machine, and what to try."""

from iopath_bench.core import units
from iopath_bench.pipeline.judge.feed.bottleneck import gpu_decoder_limits
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.system.record.machine import Machine

_MORE_SHARDS = "split the data into more files, and then add workers."


def explain_cause(feed: Feed, machine: Machine) -> tuple[str, str | None]:
    delivered = feed.trial("delivered")
    evidence = delivered.evidence if delivered else None
    used = units.number(round(evidence.job_cores or 0, 1)) if evidence else "?"
    cores = units.count(machine.usable_cores, "usable core")
    files_per_s = feed.rate("storage") or 0
    speed = units.bandwidth(files_per_s * feed.sample_bytes)
    reads = f"{units.number(files_per_s)} samples/s ({speed})"
    match feed.bottleneck:
        case "cpu":
            cause = f"CPU: no core is free, and this job gets {used} of the {cores}."
            return (
                " ".join(filter(None, (cause, _room_for_reads(feed, reads)))),
                "give the job more cores, or make each sample cheaper to decode.",
            )
        case "workers":
            return _too_few_workers(feed, machine, f"the job uses {used} of the {cores}")
        case "storage-latency":
            more = units.number(feed.rate("storage-more-readers") or 0)
            return (
                f"Storage latency: each read waits. The loader's readers get {reads}, "
                f"and more readers got {more}.",
                _MORE_SHARDS
                if feed.has_a_worker_per_shard
                else "use more workers than cores, or pack the files into large shards.",
            )
        case "storage-iops":
            return (
                f"Storage requests are capped: reads stop at {reads}, and smaller reads are "
                "no faster.",
                "pack the files into large shards, or use a volume with more IOPS.",
            )
        case "storage-bandwidth":
            return (
                f"Storage bandwidth: reads stop at {reads}, and more readers get no more.",
                "use faster storage, smaller files, or enough memory to cache the dataset.",
            )
        case "transfer":
            return (
                "The copy to the GPU: each step waits for its batch to cross the link.",
                "send uint8 and normalise on the GPU, or copy on a second stream.",
            )
        case "contention" if feed.gpu_decoding and gpu_decoder_limits(feed):
            return (
                "The GPU's decoder: beside the training step, it makes "
                f"{units.number(feed.gpu_decoding.samples_per_s)} samples/s at most.",
                "decode on the CPU (--loader fast), or store smaller images.",
            )
        case "contention":
            return (
                "Contention: each stage is fast enough alone, and they slow each other down.",
                "leave the training process a core of its own, and move work out of it.",
            )
        case _:
            return "The evidence does not decide.", None


def _too_few_workers(feed: Feed, machine: Machine, usage: str) -> tuple[str, str]:
    if feed.has_a_worker_per_shard:
        files = units.count(feed.dataset.file_count, "file")
        return f"Too few shards: {files} can keep no more workers busy, and {usage}.", _MORE_SHARDS
    if feed.workers == 0:
        return "No workers: one process loads every sample.", "try --workers 2, or more."
    count = max(int(machine.usable_cores * feed.node_count / feed.rank_count), feed.workers + 1)
    return (
        f"Too few workers: with {feed.workers}, {usage}.",
        f"try --workers {min(count, feed.max_workers or count)}.",
    )


def _room_for_reads(feed: Feed, reads: str) -> str | None:
    if feed.storage_is_untested:
        return None
    if (feed.rate("storage") or 0) <= (feed.ceiling_samples_per_s or 0):
        return f"Reads would stop at {reads}."
    if any(fix.helps for fix in feed.fixes if fix.id in ("faster-storage", "cache")):
        return "Reads take a part of the workers' time too."
    if feed.cache == "warm":
        return "Reads, from the page cache, have room to spare."
    return "The disk has room to spare."
