"""The input pipeline's part of a record's flat list of figures."""

import math
from collections.abc import Iterator

import msgspec

from iopath_bench.core import units
from iopath_bench.core.metrics import Figure, Noise, margin_of
from iopath_bench.core.record import Record
from iopath_bench.core.saved_settings import asked_settings
from iopath_bench.pipeline.record.feed import Feed, Trial
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.storage.figures import storage_is_incidental, storage_noise

_START_UP_RESOLUTION_S = 10  # imports from a cold cache take this long
_UNSEEN_DRIFT_FRACTION = 0.2  # of the cores' speed, which is not timed beside a watched job
_OF_THE_LOADER = ("loader", "workers", "cache", "data")


class _Asked(msgspec.Struct):
    emulate: str | float | None = None
    device: str = "auto"
    cache: str = "auto"
    workers: int | None = None
    batch_size: int | None = None


def feed_figures(record: Record) -> Iterator[Figure]:
    if (feed := record.feed) is None:
        return
    conditions, chosen = _conditions(feed, asked_settings(record, "saturate", _Asked))
    of_step = {name: text for name, text in conditions.items() if name not in _OF_THE_LOADER}
    cpu_count = len(record.machine.allowed_cpus) if record.machine else 1
    of_storage = storage_noise(record)

    def figure(metric: str, value: float, noise: Noise | None, name: str = "") -> Figure:
        """`name` is that of its trial."""
        trial = next((one for one in feed.trials if one.name == name), None)
        margin, reference_s = _uncertainty(trial, cpu_count if noise == "loading" else None)
        own = tuple((of_step if name == "ceiling" else conditions).items())
        place = record.volume.mount_point if record.volume and isinstance(feed, Feed) else ""
        made = Figure(metric, value, "", "", noise, margin, own, reference_s, chosen, place)
        return made._replace(is_cached=name == "delivered" and feed.storage_is_untested)

    of_consumer: dict[str, Noise] = {"gpu": "step", "cpu": "loading"}
    if ceiling := feed.ceiling_samples_per_s:
        yield figure("ceiling_samples_per_s", ceiling, of_consumer.get(feed.consumer), "ceiling")
    noise: Noise = of_storage if feed.bottleneck.startswith("storage") else "loading"
    if delivered := feed.delivered_samples_per_s:
        is_fed = feed.bottleneck == "none" and feed.consumer != "cpu" and ceiling
        rate = figure(
            "delivered_samples_per_s", delivered, "step" if is_fed else noise, "delivered"
        )
        if isinstance(feed, JobFeed) and not ceiling:
            yield from _of_a_watched_job(feed, rate, cpu_count)
        else:
            yield rate
    if first := feed.first_epoch_samples_per_s:
        cold = figure("first_epoch_samples_per_s", first, of_storage, "first-epoch")
        yield cold._replace(is_optional=True)  # a cache that is no longer warm has none
    of_stage: dict[str, Noise] = {"storage": of_storage, "decode": "loading", "copy": "copy"}
    for stage in feed.stages:
        if value := stage.samples_per_s:
            alone = figure("stage_samples_per_s", value, of_stage[stage.name], stage.name)
            is_incidental = stage.name == "storage" and storage_is_incidental(record)
            yield alone._replace(subject=stage.name, is_incidental=is_incidental)
    yield from _conclusions(feed)


def _conclusions(feed: Feed | JobFeed) -> Iterator[Figure]:
    if feed.starved_fraction is not None:
        yield Figure("starved_fraction", feed.starved_fraction, feed.bottleneck)
    for fix in feed.fixes:
        yield Figure("predicted_samples_per_s", fix.predicted_samples_per_s, fix.id)
        if fix.measured_samples_per_s:
            yield Figure("verified_samples_per_s", fix.measured_samples_per_s, fix.id)


def script_of(feed: JobFeed) -> str:
    """Its name without the count of its arguments, which says nothing of the work."""
    return feed.name.partition(" (and ")[0]


def _of_a_watched_job(feed: JobFeed, delivered: Figure, cpu_count: int) -> Iterator[Figure]:
    """A job also gets slower by saving or evaluating for longer, and by starting later."""
    # Older records leave those out of the delivered rate.
    rate = min(delivered.value, feed.overall_samples_per_s or math.inf)
    # How long a save takes follows the disk, and a window may hold one more or one fewer.
    saves = (
        one.saving_s / max(1, one.checkpoints) / one.running_s
        for one in feed.trainings
        if one.running_s
    )
    margin = max(saves, default=0)
    if feed.consumer == "cpu":
        margin += (feed.evidence.other_cores or 0) / cpu_count
        margin += _UNSEEN_DRIFT_FRACTION * min(1, feed.evidence.job_cores or 0)
    yield delivered._replace(value=rate, margin_fraction=margin)
    if start_up_s := max((one.phases_s.get("start-up", 0) for one in feed.trainings), default=0):
        start_up = delivered._replace(metric="start_up_s", value=start_up_s)
        yield start_up.as_tail(_START_UP_RESOLUTION_S)


def _uncertainty(trial: Trial | None, cpu_count: int | None) -> tuple[float, float | None]:
    """With `cpu_count`, for a rate that the CPUs set: others' use of them counts as noise."""
    if trial is None:
        return 0, None
    margin = margin_of(trial.interval)
    if not cpu_count:
        return margin, None
    return margin + (trial.evidence.other_cores or 0) / cpu_count, trial.evidence.cpu_reference_s


def _conditions(feed: Feed | JobFeed, asked: _Asked) -> tuple[dict[str, str], frozenset[str]]:
    """With the names of those that iopath, or the job, chose by itself."""
    consumer: str = feed.consumer
    if consumer == "emulated":
        pace = asked.emulate or float(f"{feed.ceiling_samples_per_s or 0:.2g}")
        consumer += f" at {pace if isinstance(pace, str) else f'{pace:g}'}"
    is_chosen = {"consumer": feed.consumer != "emulated" and asked.device == "auto"}
    if isinstance(feed, JobFeed):
        conditions = {
            "job": script_of(feed),
            "command line": feed.name,
            "consumer": consumer,
            "ranks": str(len(feed.ranks)),
        }
        conditions |= {} if asked.cache == "auto" else {"cache": asked.cache}
        is_chosen |= {"command line": True, "ranks": True}
    else:
        sample_size = units.size(float(f"{feed.dataset.sample_bytes:.2g}"))
        conditions = {
            "model": feed.model,
            "framework": feed.framework,
            "consumer": consumer,
            "ranks": str(feed.rank_count),
            "batch size": str(feed.batch_size),
            "loader": feed.loader,
            "workers": str(feed.workers),
            "cache": feed.cache,
            "data": "generated" if feed.dataset.generated else f"samples of {sample_size}",
        }
        is_chosen |= {
            "batch size": asked.batch_size is None,
            "workers": asked.workers is None,
            "cache": asked.cache == "auto",
        }
    return conditions, frozenset(name for name, is_so in is_chosen.items() if is_so)
