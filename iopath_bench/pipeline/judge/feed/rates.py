"""The figures that follow from the trials."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from iopath_bench.core.structs import Interval
from iopath_bench.models.catalog import Demand, Model
from iopath_bench.pipeline.judge.feed.bottleneck import find_bottleneck
from iopath_bench.pipeline.judge.feed.cold_reads import Coldness, coldness
from iopath_bench.pipeline.judge.feed.noise import is_too_noisy
from iopath_bench.pipeline.judge.feed.restarts import rate_with_restarts
from iopath_bench.pipeline.judge.feed.steal import without_idle_steal
from iopath_bench.pipeline.record.feed import Feed, Stage, StageName, Supply, Trial
from iopath_bench.pipeline.settings import SaturateSettings
from iopath_bench.system.record.machine import Machine
from iopath_bench.system.record.volume import Volume

_MOSTLY_FRACTION = 0.5


def with_conclusions(
    feed: Feed,
    machine: Machine,
    model: Model | Mapping[str, Demand],
    settings: SaturateSettings,
    volume: Volume | None = None,
) -> Feed:
    """Also sound for a run that stopped early: what its trials cannot give stays `None`."""
    feed, cold = without_idle_steal(feed, machine), coldness(feed, volume)
    is_cached = cold is not None and cold.source in ("from-cache", "from-memory")
    feed = replace(
        feed,
        cache="warm" if is_cached else feed.cache,
        cold_reads=cold.source if cold else None,
        ceiling_samples_per_s=feed.rate("ceiling"),
        delivered_samples_per_s=feed.rate("delivered"),
        first_epoch_samples_per_s=None if is_cached else feed.rate("first-epoch"),
        supplies=_supplies(feed, model) if feed.consumer == "cpu" else (),
    )
    ceiling, delivered = feed.trial("ceiling"), feed.trial("delivered")
    if ceiling and delivered:
        starved = max(0.0, 1 - delivered.samples_per_s / ceiling.samples_per_s)
        interval = starved_interval(ceiling, delivered)
        feed = replace(feed, starved_fraction=starved, starved_interval=interval)
        feed = _with_bottleneck(feed, machine, settings, cold)
        feed = replace(feed, restarting_samples_per_s=rate_with_restarts(feed))
    return replace(feed, stages=_stages(feed))


def _with_bottleneck(
    feed: Feed, machine: Machine, settings: SaturateSettings, cold: Coldness | None
) -> Feed:
    if is_too_noisy(feed, settings):
        return replace(feed, inconclusive="noise", bottleneck="unknown")
    if (feed.starved_fraction or 0) >= settings.warn_starved_fraction:
        return replace(feed, bottleneck=find_bottleneck(feed, machine))
    if cold and cold.source == "from-cache" and feed.storage_is_untested:
        # A cache can only flatter, unless the part that did come from the disk would be enough.
        from_disk = cold.storage_fraction * (feed.rate("storage") or 0)
        if cold.storage_fraction < _MOSTLY_FRACTION or from_disk < (feed.rate("ceiling") or 0):
            return replace(feed, inconclusive="cached-reads", bottleneck="unknown")
    return replace(feed, bottleneck="none")


def _stages(feed: Feed) -> tuple[Stage, ...]:
    sample_bytes: dict[StageName, float | None] = {
        "storage": feed.sample_bytes,
        "decode": None,
        "copy": feed.batch_bytes / feed.batch_size if feed.batch_bytes else None,
    }
    rates = {name: feed.rate(name) for name in sample_bytes}
    if feed.storage_is_untested:
        rates["storage"] = None
    return tuple(
        Stage(
            name=name,
            samples_per_s=(rate := rates[name]),
            bytes_per_s=rate * size if rate and size else None,
        )
        for name, size in sample_bytes.items()
    )


def starved_interval(ceiling: Trial, delivered: Trial) -> Interval | None:
    if ceiling.margin_fraction is None or delivered.margin_fraction is None:
        return None
    share = delivered.samples_per_s / ceiling.samples_per_s
    margin = share * math.hypot(ceiling.margin_fraction, delivered.margin_fraction)
    return Interval(max(0.0, 1 - share - margin), min(1.0, max(0.0, 1 - share + margin)))


def _supplies(feed: Feed, model: Model | Mapping[str, Demand]) -> tuple[Supply, ...]:
    storage, decode = feed.rate("storage"), feed.rate("decode")
    if storage is None or decode is None:
        return ()
    return tuple(
        Supply(
            accelerator=name,
            demand_samples_per_s=demand.samples_per_s,
            demand_source=demand.source,
            supplied_fraction=min(storage, decode) / demand.samples_per_s / feed.rank_count,
        )
        for name, demand in (model.demand if isinstance(model, Model) else model).items()
    )
