"""Feeds `watch` a synthetic day of an 8-GPU job, to show that its memory and record are bounded."""

import resource

from benchmarks.rigs.long_job import simulate
from iopath_bench.core.record_files import encode_record

MAX_MEMORY_BYTES, MAX_RECORD_BYTES = 100e6, 20e6


def main(hours: float = 24) -> bool:
    record_bytes = len(encode_record(simulate(3600 * hours, ranks=8, disks=8)))
    memory_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"Memory peaked at {memory_bytes / 1e6:.1f} MB. The record is {record_bytes / 1e6:.1f} MB."
    )
    return memory_bytes < MAX_MEMORY_BYTES and record_bytes < MAX_RECORD_BYTES
