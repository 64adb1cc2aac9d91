"""When the loop that was timed may not be the one that trains, and so gives no verdict."""

from iopath_bench.pipeline.record.job import JobFeed, Loop, Training

_MIN_UNTIMED_STEPS = 20  # warming up a compiler or a CUDA graph takes fewer
_NOTHING_BUT_WAITS = 0.9
_BETWEEN_EVALUATIONS_FRACTION = 0.2
_MIN_LOOP_FRACTION = 0.1


def is_in_doubt(feed: JobFeed, training: Training, small: float) -> bool:
    return trains_elsewhere(feed, training, small) or bool(conflicting_loops(training, small))


def trains_elsewhere(feed: JobFeed, training: Training, small: float) -> bool:
    """The timed loader only evaluates or preloads, and so says nothing of the training's input."""
    timed, untimed = training.timed_backward_passes or 0, training.untimed_backward_passes or 0
    loader, wait = training.loader, training.wait_fraction or 0
    if untimed >= _MIN_UNTIMED_STEPS and untimed > timed:
        return True
    if loader.is_training or (timed and not loader.is_evaluation):
        return False
    is_a_preload = wait > _NOTHING_BUT_WAITS and training.epilogue_s > training.judged_s
    if is_a_preload or "other-thread" in feed.blind_spots:
        return True
    between_loops_s = training.phases_s.get("epoch-boundary", 0) - training.boundary_wait_s
    if loader.is_evaluation:
        has_gaps = between_loops_s > _BETWEEN_EVALUATIONS_FRACTION * training.judged_s
        return has_gaps or "in-graph" in feed.blind_spots
    return between_loops_s > training.phases_s.get("steady", 0) and wait < small


def conflicting_loops(training: Training, small: float) -> tuple[Loop, Loop] | None:
    """One that is fed and one that is not, where either could be the evaluation."""
    least_s = _MIN_LOOP_FRACTION * training.judged_s
    loops = [loop for loop in training.unsorted_loops if loop.duration_s >= least_s]
    loops.sort(key=lambda loop: loop.wait_fraction)
    if len(loops) < 2 or (training.wait_fraction or 0) < small:
        return None
    fed, starved = loops[0], loops[-1]
    return (fed, starved) if fed.wait_fraction < small <= starved.wait_fraction / 2 else None
