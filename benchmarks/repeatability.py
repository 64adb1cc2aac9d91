"""Runs one `saturate` command five times, and exits 1 if a rate is over 5% from their mean.

Usage: python scripts/check_repeatability.py [SATURATE OPTIONS…]
"""

import json
import statistics
import subprocess
import sys

RUNS = 5
TOLERANCE = 0.05


def main() -> None:
    command = [sys.executable, "-m", "iopath_bench", "saturate", "--json", *sys.argv[1:]]
    rates = []
    for _ in range(RUNS):
        record = json.loads(subprocess.run(command, capture_output=True).stdout)
        rates.append(record["feed"]["delivered_samples_per_s"])
        is_noisy = any(finding["id"] == "feed.noisy" for finding in record["findings"])
        print(f"{rates[-1]:,.1f} samples/s in {record['duration_s']:.0f} s{', noisy' * is_noisy}")
    gap = max(abs(rate / statistics.fmean(rates) - 1) for rate in rates)
    print(f"The furthest is {gap:.1%} from the mean.")
    sys.exit(gap > TOLERANCE)


if __name__ == "__main__":
    main()
