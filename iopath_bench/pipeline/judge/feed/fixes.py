"""Predicts each fix from the calibrated model, and ranks them."""

import math
from collections.abc import Iterator
from dataclasses import replace

from iopath_bench.core import units
from iopath_bench.core.structs import Interval
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.pipeline.judge.feed import options
from iopath_bench.pipeline.judge.feed.calibration import Calibration
from iopath_bench.pipeline.judge.feed.pipeline import Pipeline, Reads
from iopath_bench.pipeline.record.feed import TrialName
from iopath_bench.pipeline.record.fixes import Change, Fix, Limit, Needs
from iopath_bench.system.record.machine import CACHEABLE_SHARE_OF_MEMORY

# By what would limit a fix: the model's own error, and the trials whose noise adds to that.
_MARGINS: dict[Limit, tuple[float, tuple[TrialName, ...]]] = {
    "consumer": (0.05, ("ceiling",)),
    "storage": (0.12, ("storage", "delivered")),
    "cpu": (0.15, ("decode", "delivered")),
    "workers": (0.15, ("decode", "delivered")),
    "gpu-decoder": (0.15, ("decoding-ceiling",)),
}
_MARGIN_OF_A_GUESS = 0.35
_UNSHARED_FRACTION = 0.85


def ranked_fixes(known: Calibration, links: list[DeviceLink]) -> tuple[Fix, ...]:
    least_effort_first = [
        *_more_workers(known),
        *sorted(_other_loaders(known), key=lambda fix: fix.id.endswith("memmap")),
        *_cache(known),
        _more_cores(known),
        *_faster_storage(known),
        *_faster_link(known, links),
    ]
    return options.best_first(least_effort_first)


def needs(known: Calibration) -> Needs:
    feed, pipeline = known.feed, known.pipeline()
    demand, loader = pipeline.ceiling_samples_per_s / feed.rank_count, known.loaders[feed.loader]
    return Needs(
        cores=demand * pipeline.cpu_s if feed.consumer != "cpu" else None,
        storage_bytes_per_s=demand * known.sample_bytes(loader),
        files_per_s=demand if loader.read_pattern in ("whole", "chunked") else None,
    )


def _fix(
    known: Calibration,
    changed: Pipeline,
    fix_id: str,
    title: str,
    how: str,
    *,
    change: Change | None = None,
    code: str | None = None,
    side_effect: str | None = None,
) -> Fix:
    delivered, ceiling = known.feed.delivered_samples_per_s or 0, changed.ceiling_samples_per_s
    modelled_gain = changed.rate() / known.pipeline().rate()
    # The model's own error must not pass for a small gain.
    is_small = 1 / options.WORTHWHILE_GAIN < modelled_gain < options.WORTHWHILE_GAIN
    rate = min(delivered * modelled_gain if is_small else known.rate(changed), ceiling)
    return Fix(
        id=fix_id,
        title=title,
        how=how,
        predicted_samples_per_s=rate,
        predicted_range=_range(known, changed, rate),
        helps=options.helps(rate, delivered, ceiling),
        limited_next_by=changed.limit,
        change=change,
        code=code,
        side_effect=side_effect,
    )


def _range(known: Calibration, changed: Pipeline, rate: float) -> Interval:
    def margin(limit: Limit) -> float:
        allowance, trials = _MARGINS[limit]
        if limit == "storage" and not changed.reads.is_measured:
            allowance = _MARGIN_OF_A_GUESS
        return options.widened(allowance, *map(known.feed.trial, trials))

    # A supply that only just meets the demand may fall short of it, within its own margin.
    short_supply = changed.rate(work_factor=1 - margin("cpu"), cap_factor=1 - margin("storage"))
    low = rate * (1 - margin(changed.limit))
    return Interval(
        min(low, short_supply) if changed.limit == "consumer" else low,
        min(rate * (1 + margin(changed.limit)), changed.ceiling_samples_per_s),
    )


def _more_workers(known: Calibration) -> Iterator[Fix]:
    feed, current = known.feed, known.pipeline()
    changed = options.with_more_workers(
        replace(current, overlaps_the_step=known.loaders[feed.loader].overlaps_the_step),
        above=feed.workers,
        cores_each=known.machine.usable_cores * feed.node_count / feed.rank_count,
        ranks=feed.rank_count,
        at_most=feed.max_workers,
    )
    if changed:
        count = changed.workers // feed.rank_count
        yield _fix(
            known,
            changed,
            "more-workers",
            units.count(count, "worker"),
            f"--workers {count}",
            change=Change(loader=feed.loader, workers=count),
        )


def _other_loaders(known: Calibration) -> Iterator[Fix]:
    feed = known.feed
    for name, loader in known.loaders.items():
        if name == feed.loader or not loader.is_a_fix or not known.can_predict(name):
            continue
        fix = _fix(
            known,
            known.pipeline(name),
            f"loader-{name}",
            loader.title,
            f"--loader {name}",
            code=loader.code,
            side_effect=loader.changes,
            change=Change(loader=name, workers=feed.workers),
        )
        outgrows_cache = feed.cache == "warm" and not _fits(known, known.sample_bytes(loader))
        is_the_plain_one = loader.changes is None  # going back to it tempts nobody
        if not outgrows_cache and (fix.helps or not is_the_plain_one):
            yield fix


def _fits(known: Calibration, sample_bytes: float) -> bool:
    dataset = known.feed.dataset
    total_bytes = dataset.total_bytes * sample_bytes / dataset.sample_bytes
    return total_bytes <= CACHEABLE_SHARE_OF_MEMORY * known.machine.memory_bytes


def _cache(known: Calibration) -> Iterator[Fix]:
    feed, loader = known.feed, known.loaders[known.feed.loader]
    if loader.keeps_files_in_memory or feed.storage_is_untested or not feed.dataset.fully_listed:
        return
    if not _fits(known, known.sample_bytes(loader)):
        return
    own_way = next((one for one in known.loaders.values() if one.keeps_files_in_memory), None)
    size = "if yours fits" if feed.dataset.generated else units.size(feed.dataset.total_bytes)
    yield _fix(
        known,
        replace(known.pipeline(), reads=Reads()),
        "cache",
        "keep the data in memory",
        f"{'--loader cache' if own_way else 'page cache or tmpfs'}, {size}",
        code=own_way.code if own_way else None,
        change=Change(loader=feed.loader, workers=feed.workers, in_memory=True),
    )


def _more_cores(known: Calibration) -> Fix:
    feed, current = known.feed, known.pipeline()
    if current.limit != "cpu" and feed.bottleneck != "cpu":  # more would only stay idle too
        return _fix(
            known, replace(current, cores=2 * current.cores), "more-cores", "more cores", ""
        )
    nodes = feed.node_count
    changed = options.with_enough_cores(current, above=known.machine.usable_cores, nodes=nodes)
    if most := feed.max_workers:
        workers = max(current.workers, min(changed.workers, most * feed.rank_count))
        cores = min(changed.cores, max(workers + feed.rank_count, current.cores))
        changed = replace(changed, workers=workers, cores=math.ceil(cores))
    how = f"with --workers {math.ceil(changed.workers / feed.rank_count)}"
    is_shared = known.cores < _UNSHARED_FRACTION * known.machine.usable_cores
    title = units.count(changed.cores / nodes, "core") + " of its own" * is_shared
    return _fix(known, changed, "more-cores", title, how)


def _faster_storage(known: Calibration) -> Iterator[Fix]:
    if known.feed.storage_is_untested:
        return
    changed = options.with_faster_storage(known.pipeline())
    rate = changed.rate()
    speed = units.bandwidth(rate * known.sample_bytes(known.loaders[known.feed.loader]))
    yield _fix(known, changed, "faster-storage", "faster storage", f"local, and over {speed}")


def _faster_link(known: Calibration, links: list[DeviceLink]) -> Iterator[Fix]:
    link = next((link for link in links if link.address == known.feed.gpu_address), None)
    if link and link.capable and link.path_bytes_per_s and link.status in ("warn", "fail"):
        current = known.pipeline()
        copy_s = current.copy_s * link.path_bytes_per_s / link.capable.bytes_per_s
        title = f"a {link.capable} link to the GPU"
        yield _fix(known, replace(current, copy_s=copy_s), "faster-link", title, "see check-links")
