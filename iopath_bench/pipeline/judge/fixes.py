"""The fixes for a starved job. Each rule says when its fix applies, and what it would change."""

import math
from collections.abc import Iterator
from dataclasses import replace

from iopath_bench.core import units
from iopath_bench.data.catalog import Loader
from iopath_bench.pipeline.judge.causes import Cause
from iopath_bench.pipeline.judge.measurements import Measurements
from iopath_bench.pipeline.judge.model import Pipeline, Reads
from iopath_bench.pipeline.judge.prediction import Calibration
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.record.fixes import Change, Fix, Needs, first_of_the_fastest
from iopath_bench.system.record.machine import CACHEABLE_SHARE_OF_MEMORY

_WORKERS_FOR_EACH_CORE, _MAX_WORKERS = (1, 2, 4, 8), 64
_NEAR_THE_BEST_FRACTION = 0.94
_SPARE_CORES = 1.1
_UNSHARED_FRACTION = 0.85


def ranked_fixes(known: Measurements, cause: Cause, model: Calibration) -> tuple[Fix, ...]:
    """The fastest first. Of those that are about as fast, the one that asks the least."""
    modelled = (_more_workers, _other_loaders, _cache, _more_cores, _faster_storage)
    rules = (_persistent_workers, *(modelled if _model_holds(known, cause) else ()), _faster_link)
    # Threads that were seen to be held up outweigh a model that sees no gain in their remedy.
    must_help = {"persistent-workers", *(cause.remedies if known.loading else ())}
    fixes = (fix for rule in rules for fix in rule(known, model))
    left, ranked = [fix for fix in fixes if fix.helps or fix.id not in must_help], []
    while best := first_of_the_fastest(left):
        ranked.append(best)
        left.remove(best)
    return tuple(sorted(ranked, key=lambda fix: not fix.helps))


def _model_holds(known: Measurements, cause: Cause) -> bool:
    """Filled in from threads, it needs a cause that it has a term for, and ranks that match."""
    if (job := known.job) is None:
        return True
    is_even = min(one.starved_fraction or 0 for one in job.ranks) >= (job.starved_fraction or 0) / 2
    has_a_term = cause.remedies not in ((), ("persistent-workers",))
    return is_even and has_a_term and cause.bottleneck != "unknown"


def _persistent_workers(known: Measurements, model: Calibration) -> Iterator[Fix]:
    if known.loading and known.training and (share := known.loading.restart_fraction):
        yield model.fix_at(
            model.delivered / (1 - share),
            "consumer" if share > (known.training.wait_fraction or 0) / 2 else "workers",
            id="persistent-workers",
            title="keep the workers",
            how="persistent_workers=True",
            change=_change(known, known.training.loader.workers or 0, keeps_workers=True),
        )


def _more_workers(known: Measurements, model: Calibration) -> Iterator[Fix]:
    """The fewest that come near the best rate. Each needs a shard, where the data is in shards."""
    if known.loader and known.loader.is_opaque:
        return
    ranks = known.feed.rank_count
    at_most = min(_MAX_WORKERS, (not known.lacks_shards and known.shards_each) or _MAX_WORKERS)
    counts = {min(math.ceil(known.cores_each) * times, at_most) for times in _WORKERS_FOR_EACH_CORE}
    now = 0 if known.workers == 0 else model.current.workers // ranks
    counts = {now + known.idle_workers} if known.idle_workers else counts
    options = {n: _with_workers(known, model, n * ranks) for n in sorted(counts) if n > now}
    if not options:
        return
    enough = _NEAR_THE_BEST_FRACTION * max(option.rate() for option in options.values())
    count = next(n for n, option in options.items() if option.rate() >= enough)
    if known.lacks_shards:
        title = f"{units.count(count * ranks, 'shard')} or more"
        how = "one for each worker" if known.idle_workers else f"with {_setting(known, count)}"
        yield model.fix("more-shards", title, how, options[count])
    else:
        title, how = units.count(count, "worker"), _how_to_have(known, count)
        yield model.fix("more-workers", title, how, options[count], change=_change(known, count))


def _other_loaders(known: Measurements, model: Calibration) -> Iterator[Fix]:
    # One that keeps samples at a size of its own asks the most, as all must be decoded first.
    for name in sorted(model.by_loader, key=lambda name: bool(known.loaders[name].sample_bytes)):
        feed, loader = known.own, known.loaders[name]
        if feed is None or name == feed.loader or not loader.is_a_fix:
            continue
        fix = model.fix(
            f"loader-{name}",
            loader.title,
            f"--loader {name}",
            model.by_loader[name],
            change=Change(loader=name, workers=feed.workers),
            code=loader.code,
            side_effect=loader.changes,
        )
        outgrows_cache = feed.cache == "warm" and not _fits_in_memory(known, feed, loader)
        is_the_plain_one = loader.changes is None  # going back to it tempts nobody
        if not outgrows_cache and (fix.helps or not is_the_plain_one):
            yield fix


def _cache(known: Measurements, model: Calibration) -> Iterator[Fix]:
    if (feed := known.own) is None or feed.storage_is_untested or not feed.dataset.fully_listed:
        return
    loader = known.loaders[feed.loader]
    if not loader.keeps_files_in_memory and _fits_in_memory(known, feed, loader):
        caching = next((one for one in known.loaders.values() if one.keeps_files_in_memory), None)
        size = "if yours fits" if feed.dataset.generated else units.size(feed.dataset.total_bytes)
        yield model.fix(
            "cache",
            "keep the data in memory",
            f"{'--loader cache' if caching else 'page cache or tmpfs'}, {size}",
            replace(model.current, reads=Reads()),
            change=Change(loader=feed.loader, workers=feed.workers, in_memory=True),
            code=caching.code if caching else None,
        )


def _fits_in_memory(known: Measurements, feed: Feed, loader: Loader) -> bool:
    needed = feed.dataset.sample_count * (loader.sample_bytes or feed.dataset.sample_bytes)
    return needed <= CACHEABLE_SHARE_OF_MEMORY * known.machine.memory_bytes


def _more_cores(known: Measurements, model: Calibration) -> Iterator[Fix]:
    """Enough to reach whatever limits next, with a worker for each."""
    current, usable = model.current, known.machine.usable_cores
    # Threads that were seen to leave cores idle outweigh the model.
    if known.feed.bottleneck != "cpu" and (known.loading or current.limit != "cpu"):
        if not (known.loading and known.cores_are_full):
            doubled = current if known.loading else replace(current, cores=2 * current.cores)
            yield model.fix("more-cores", "more cores", "", doubled)
        return
    ranks, nodes = known.feed.rank_count, known.feed.node_count
    wanted = _SPARE_CORES * min(current.consumed_samples_per_s, current.reads.max_samples_per_s)
    cores = max(math.ceil(wanted * current.cpu_s / nodes), math.floor(usable) + 1) * nodes
    workers = max(current.workers, cores + math.ceil(wanted * current.reads.wait_s))
    if shards := known.shards_each:
        workers = max(current.workers, min(workers, shards * ranks))
        cores = math.ceil(min(cores, max(workers + ranks, current.cores)))
    is_shared = current.cores / nodes < _UNSHARED_FRACTION * usable
    title = units.count(cores / nodes, "core") + " of its own" * is_shared
    how = f"with {_how_to_have(known, math.ceil(workers / ranks))}"
    changed = replace(_with_workers(known, model, workers), cores=cores)
    yield model.fix("more-cores", title, how, changed)


def _faster_storage(known: Measurements, model: Calibration) -> Iterator[Fix]:
    current, sample_bytes = model.current, known.feed.sample_bytes
    if current.reads.waits_for_files and not known.feed.storage_is_untested:
        reads = Reads(cpu_s=min(current.reads.cpu_s, current.loader_cpu_s / 10))
        changed, how = replace(current, reads=reads), "a local disk, or the data in memory"
        if sample_bytes:
            how = f"a local disk, over {units.bandwidth(changed.rate() * sample_bytes)}"
        yield model.fix("faster-storage", "faster storage", how, changed)


def _faster_link(known: Measurements, model: Calibration) -> Iterator[Fix]:
    link = next((link for link in known.links if link.address == known.feed.gpu_address), None)
    if not (link and link.status in ("warn", "fail") and known.feed.rate("copy")):
        return
    if link.capable and link.path_bytes_per_s:
        copy_s = model.current.copy_s * link.path_bytes_per_s / link.capable.bytes_per_s
        title, changed = f"a {link.capable} link to the GPU", replace(model.current, copy_s=copy_s)
        yield model.fix("faster-link", title, "see check-links", changed)


def _with_workers(known: Measurements, model: Calibration, count: int) -> Pipeline:
    """Workers load beside the step, unless the loader is one that does not prefetch."""
    overlaps = known.own is None or known.loaders[known.own.loader].overlaps_the_step
    return replace(model.current, workers=count, overlaps_the_step=overlaps)


def _setting(known: Measurements, workers: int) -> str:
    return f"{known.workers_setting}{' ' if known.own else '='}{workers}"


def _how_to_have(known: Measurements, workers: int) -> str:
    loader, how = known.loader, _setting(known, workers)
    if loader and loader.is_iterable and workers > (known.shards_each or 0):
        return f"{how}, and a shard for each"
    return f"{how}, and prefetch()" if loader and loader.lacks_prefetch else how


def _change(known: Measurements, workers: int, *, keeps_workers: bool = False) -> Change | None:
    """Of a user's loaders, only a DataLoader can be changed from outside."""
    if (loader := known.loader) and (known.own or loader.is_dataloader):
        return Change(loader=loader.name, workers=workers, keeps_workers=keeps_workers)
    return None


def needs(feed: Feed, loader: Loader, model: Calibration) -> Needs:
    demand = model.ceiling / feed.rank_count
    return Needs(
        cores=demand * model.current.cpu_s if feed.consumer != "cpu" else None,
        storage_bytes_per_s=demand * feed.sample_bytes,
        files_per_s=demand if loader.read_pattern in ("whole", "chunked") else None,
    )
