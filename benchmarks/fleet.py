"""Times `fleet` on made-up audits, and exits 1 unless it finds just the planted outliers in time.

It then judges sound fleets of many sizes, of which no more than 2% may fail to pass.

Usage, from the checkout: python -m scripts.time_fleet [COUNT…]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.fleets import PLANTED, judge_nodes, name_of, write_fleet
from tests.support.gates import CODES, on_host, saved, scaled

MAX_S_FOR_EACH = 0.01
MAX_FALSE_ALARM_FRACTION = 0.02
SOUND_SIZES = (2, 3, 4, 5, 7, 10, 20, 50, 200)
FLEETS_OF_A_SIZE = 50
SAMPLES = 900  # which makes each record as large as a real audit's, with its steps and samples


def is_right_and_fast(count: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        write_fleet(Path(folder), count, sample_count=SAMPLES)
        each_bytes = next(Path(folder).iterdir()).stat().st_size
        command = [sys.executable, "-m", "iopath_bench", "fleet", folder, "--json"]
        began_s = time.monotonic()
        record = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
        took_s = time.monotonic() - began_s
    found, planted = (
        {one["node"] for one in record["fleet"]["outliers"]},
        set(map(name_of, PLANTED)),
    )
    print(
        f"{count:,} records of {each_bytes / 1000:.0f} kB: {took_s:.1f} s; "
        f"{len(found & planted)} of {len(planted)} planted, and {len(found - planted)} others"
    )
    return found == planted and took_s < MAX_S_FOR_EACH * count


def passes_sound_fleets(spread: float) -> bool:
    """Of a real audit on a virtual disk, whose rates are given that standard deviation."""
    audit, chance = saved("audit"), random.Random(0)

    def is_an_alarm(size: int) -> bool:
        nodes = [on_host(scaled(audit, 1, chance, spread), name_of(n)) for n in range(size)]
        return bool(CODES[judge_nodes(nodes)[0]])

    alarms = sum(map(is_an_alarm, SOUND_SIZES * FLEETS_OF_A_SIZE))
    count = len(SOUND_SIZES) * FLEETS_OF_A_SIZE
    print(f"Sound fleets with {spread:.0%} of noise: {alarms} of {count} did not pass")
    return alarms <= MAX_FALSE_ALARM_FRACTION * count


if __name__ == "__main__":
    results = [is_right_and_fast(int(count)) for count in sys.argv[1:] or (1000, 10_000)]
    results += map(passes_sound_fleets, (0.02, 0.06, 0.12))
    sys.exit(not all(results))
