"""The storage stage: a loader's reads, with nothing done to the bytes."""

import multiprocessing
import time
from collections.abc import MutableSequence, Sequence
from contextlib import ExitStack, suppress
from typing import cast

from iopath_bench.core.errors import MeasurementError
from iopath_bench.data.worker import packing, preloading
from iopath_bench.data.worker.lost_files import nothing_readable, noticing_lost_files
from iopath_bench.data.worker.reads import file_reader
from iopath_bench.pipeline.messages import TimeReads
from iopath_bench.pipeline.worker.stopwatch import Stopwatch
from iopath_bench.process.channel import Channel
from iopath_bench.system.record.timeline import Step
from iopath_bench.system.timing import Schedule

# A cgroup hands out its I/O budget every 100 ms; ticks of a multiple of that see no beat.
_TICK_S = 0.2
_STAND_IN_BYTES, _MIN_STAND_IN_BYTES, _MAX_STAND_IN_BYTES = 2**27, 2**21, 2**24


def time_reads(job: TimeReads, channel: Channel) -> None:
    given = job.conditions
    with noticing_lost_files(given.files.paths, channel), ExitStack() as stack:
        if job.on_stand_ins:
            size = min(
                max(_STAND_IN_BYTES // job.readers, _MIN_STAND_IN_BYTES), _MAX_STAND_IN_BYTES
            )
            size = max(size, 2 * job.sample_bytes)
            paths = stack.enter_context(
                packing.random_files(given.folder, job.readers, size, channel)
            )
        elif given.cache == "cold":
            paths = given.files.share_of(channel.ranks).paths
        else:
            paths = preloading.cached(
                given.files.share_of(channel.ranks), given.preload_limit_bytes
            ).paths
        _time_readers(job, paths, channel)


def _time_readers(job: TimeReads, paths: Sequence[str], channel: Channel) -> None:
    context, given = multiprocessing.get_context("fork"), job.conditions
    # Each reader has files of its own, so none is served by another's read.
    count = min(job.readers, len(paths))
    counts = cast(MutableSequence[int], context.RawArray("q", count))
    readers = [
        context.Process(target=_keep_reading, args=(job, paths[slot::count], counts, slot))
        for slot in range(count)
    ]
    stopwatch, counted = Stopwatch(channel, given.clock_origin_s), 0

    def tick() -> Step:
        nonlocal counted
        before = counted
        while counted == before:
            exit_codes = [reader.exitcode for reader in readers]
            if any(exit_codes):
                raise MeasurementError("a reader process died.", "`dmesg` may say why.")
            if None not in exit_codes:
                raise nothing_readable(paths[0])
            time.sleep(_TICK_S)
            counted = sum(counts)
        return Step(time_s=stopwatch.now(), samples=counted - before, wait_s=None)

    timing = given.timing
    schedule = Schedule(window=timing.storage, precision_fraction=timing.precision_fraction)
    with ExitStack() as stack:
        for reader in readers:
            reader.start()
            stack.callback(reader.kill)
        stopwatch.time(job.name, tick, schedule, readers=count)


def _keep_reading(
    job: TimeReads, paths: Sequence[str], counts: MutableSequence[int], slot: int
) -> None:
    """Returns only after a pass over the files that gave no sample."""
    cold = job.conditions.cache == "cold"
    read = file_reader(job.pattern, job.sample_bytes, cold=cold, direct=job.is_direct)
    before = None
    while counts[slot] != before:
        before = counts[slot]
        for path in paths:
            with suppress(OSError):  # the loader's own trial counts and names the files that fail
                for samples in read(path):
                    counts[slot] += samples
