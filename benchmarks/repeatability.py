"""Runs one `saturate` command five times: is each rate within 5% of their mean?

Put its options after `--`.
"""

import json
import statistics
import subprocess
import sys
from typing import Annotated

import typer

RUNS = 5
TOLERANCE = 0.05


def main(options: Annotated[list[str] | None, typer.Argument()] = None) -> bool:
    command = [sys.executable, "-m", "iopath_bench", "saturate", "--json", *(options or ())]
    rates = []
    for _ in range(RUNS):
        record = json.loads(subprocess.run(command, capture_output=True).stdout)
        rates.append(record["feed"]["delivered_samples_per_s"])
        is_noisy = any(finding["id"] == "feed.noisy" for finding in record["findings"])
        print(f"{rates[-1]:,.1f} samples/s in {record['duration_s']:.0f} s{', noisy' * is_noisy}")
    gap = max(abs(rate / statistics.fmean(rates) - 1) for rate in rates)
    print(f"The furthest is {gap:.1%} from the mean.")
    return gap <= TOLERANCE
