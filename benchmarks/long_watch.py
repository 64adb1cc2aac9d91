"""Feeds `watch` a made-up day of an 8-GPU job, and exits 1 if its memory or record is too large.

Usage, from the checkout: python -m scripts.simulate_a_day
"""

import resource
import sys

from benchmarks.rigs.long_job import simulate
from iopath_bench.core.record_files import encode_record

MAX_MEMORY_BYTES, MAX_RECORD_BYTES = 100e6, 20e6


def main() -> None:
    record_bytes = len(encode_record(simulate(86_400, ranks=8, disks=8)))
    memory_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"Memory peaked at {memory_bytes / 1e6:.1f} MB. The record is {record_bytes / 1e6:.1f} MB."
    )
    sys.exit(memory_bytes >= MAX_MEMORY_BYTES or record_bytes >= MAX_RECORD_BYTES)


if __name__ == "__main__":
    main()
