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
from iopath_bench.pipeline.worker.trials import Trials
from iopath_bench.process.channel import Channel
from iopath_bench.system.record.timeline import Step

# A cgroup hands out its I/O budget every 100 ms; ticks of a multiple of that see no beat.
_TICK_S = 0.2
_ALL_STAND_INS_BYTES, _MIN_STAND_IN_BYTES, _MAX_STAND_IN_BYTES = 2**27, 2**21, 2**24


def time_reads(job: TimeReads, channel: Channel) -> None:
    data, files = job.data, job.data.files.share_of(channel.ranks)
    with noticing_lost_files(data.files.paths, channel), ExitStack() as stack:
        paths = files.paths
        if job.on_stand_ins:
            size = min(_ALL_STAND_INS_BYTES // job.readers, _MAX_STAND_IN_BYTES)
            size = max(size, _MIN_STAND_IN_BYTES, 2 * job.sample_bytes)
            stand_ins = packing.random_files(data.scratch, job.readers, size, channel)
            paths = stack.enter_context(stand_ins)
        elif data.cache == "warm" and data.max_preloaded_bytes:
            paths = preloading.cached(files, data.max_preloaded_bytes).paths
        _time_readers(job, paths, Trials(job, channel))


def _time_readers(job: TimeReads, paths: Sequence[str], trials: Trials) -> None:
    context, counted = multiprocessing.get_context("fork"), 0
    # Each reader has files of its own, so none is served by another's read.
    count = min(job.readers, len(paths))
    counts = cast(MutableSequence[int], context.RawArray("q", count))
    readers = [
        context.Process(target=_keep_reading, args=(job, paths[slot::count], counts, slot))
        for slot in range(count)
    ]

    def tick() -> Step:
        """Not before a sample has come: silence is how the parent learns of a hang."""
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
        return Step(time_s=trials.now(), samples=counted - before, wait_s=None)

    with ExitStack() as stack:
        for reader in readers:
            reader.start()
            stack.callback(reader.kill)
        trials.time(job.name, tick, job.settings.timing.storage, readers=count)


def _keep_reading(
    job: TimeReads, paths: Sequence[str], counts: MutableSequence[int], slot: int
) -> None:
    """Returns only after a pass over the files that gave no sample."""
    cache, before = job.data.cache, None
    read = file_reader(job.pattern, job.sample_bytes, cold=cache == "cold", direct=cache is None)
    while counts[slot] != before:
        before = counts[slot]
        for path in paths:
            with suppress(OSError):  # the loader's own trial counts and names the files that fail
                for samples in read(path):
                    counts[slot] += samples
