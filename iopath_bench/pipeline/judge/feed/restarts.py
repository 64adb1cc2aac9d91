"""What starting workers anew for each epoch costs. iopath's own live on; a DataLoader's do not."""

from iopath_bench.pipeline.record.feed import Feed

_NOTICEABLE_FRACTION = 0.05
_LOADERS_THAT_KEEP_WORKERS = ("fast", "gpu")  # ImageLoader


def restart_s(feed: Feed) -> float | None:
    """For each epoch of the user's data. `None` where it does not apply, or is small."""
    trial, dataset = feed.trial("delivered"), feed.dataset
    restarts = feed.framework == "torch" and feed.loader not in _LOADERS_THAT_KEEP_WORKERS
    is_whole = dataset.fully_listed and not dataset.generated
    if not (trial and trial.first_step_s and feed.workers and restarts and is_whole):
        return None
    step_s = feed.rank_count * feed.batch_size / trial.samples_per_s
    # A starved job's workers would be busy anyway while they make their first batches.
    making_s = feed.workers * step_s if feed.bottleneck != "none" else 0
    # Only on the CPU does the first step end before its call returns.
    lost_s = trial.first_step_s - making_s - (step_s if feed.consumer == "cpu" else 0)
    return lost_s if lost_s >= _NOTICEABLE_FRACTION * epoch_s(feed) else None


def epoch_s(feed: Feed) -> float:
    return _epoch_samples(feed) / (feed.rate("delivered") or 1)


def rate_with_restarts(feed: Feed) -> float | None:
    lost_s = restart_s(feed)
    return None if lost_s is None else _epoch_samples(feed) / (epoch_s(feed) + lost_s)


def _epoch_samples(feed: Feed) -> float:
    return feed.dataset.total_bytes / feed.dataset.sample_bytes
