"""Times `fleet` on simulated audits: does it find just the planted outliers, and in time?

It then judges healthy fleets of many sizes, of which no more than 2% may fail to pass.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rigs import fleets

MAX_S_FOR_EACH = 0.01
MAX_FALSE_ALARM_FRACTION = 0.02
HEALTHY_SIZES = (2, 3, 4, 5, 7, 10, 20, 50, 200)
FLEETS_OF_A_SIZE = 50
SAMPLES = 900  # which makes each record as large as a real audit's, with its steps and samples


def is_right_and_fast(count: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        fleets.write_fleet(Path(folder), count, sample_count=SAMPLES)
        each_bytes = next(Path(folder).iterdir()).stat().st_size
        command = [sys.executable, "-m", "iopath_bench", "fleet", folder, "--json"]
        began_s = time.monotonic()
        record = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
        took_s = time.monotonic() - began_s
    found = {one["node"] for one in record["fleet"]["outliers"]}
    planted = set(map(fleets.name_of, fleets.PLANTED))
    print(
        f"{count:,} records of {each_bytes / 1000:.0f} kB: {took_s:.1f} s; "
        f"{len(found & planted)} of {len(planted)} planted, and {len(found - planted)} others"
    )
    return found == planted and took_s < MAX_S_FOR_EACH * count


def passes_healthy_fleets(spread: float) -> bool:
    """Of a real audit on a virtual disk, whose rates are given that standard deviation."""
    chance = random.Random(0)

    def is_an_alarm(size: int) -> bool:
        runs = (fleets.scaled(fleets.VIRTUAL_DISK, 1, chance, spread) for _ in range(size))
        status, _ = fleets.judge_nodes(map(fleets.on_host, runs, map(fleets.name_of, range(size))))
        return bool(fleets.CODES[status])

    alarms = sum(map(is_an_alarm, HEALTHY_SIZES * FLEETS_OF_A_SIZE))
    count = len(HEALTHY_SIZES) * FLEETS_OF_A_SIZE
    print(f"Healthy fleets with {spread:.0%} of noise: {alarms} of {count} did not pass")
    return alarms <= MAX_FALSE_ALARM_FRACTION * count


def main(records: list[int] | None = None) -> bool:
    timed = [is_right_and_fast(count) for count in records or (1000, 10_000)]
    return all([*timed, *map(passes_healthy_fleets, (0.02, 0.06, 0.12))])
