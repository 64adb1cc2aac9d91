"""Runs the default `iopath storage` under planted caps: is it within 5% of each?

It needs root, for a loop device and a child cgroup of its own.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rigs.faults import io_cap, loop_disk

TOLERANCE = 0.05
MAX_COMMAND_S = 30
CAPS = [("rbps", 5_000_000), ("rbps", 20_000_000), ("rbps", 100_000_000)]
CAPS += [("riops", 50), ("riops", 200), ("riops", 2000)]
CAPPED_JOBS = {
    "rbps": ("read_bytes_per_s", ["sequential-read", "random-read", "small-files"]),
    "riops": ("read_iops", ["random-read", "latency", "small-files"]),
}


def main() -> bool:
    holds = True
    with tempfile.TemporaryDirectory() as folder, loop_disk(Path(folder), 2_500_000_000) as disk:
        for kind, cap in CAPS:
            arguments = ["storage", str(disk.path), "--json", "--out", f"{folder}/run.json"]
            with io_cap(disk, **{kind: cap}) as prefix:
                began = time.monotonic()
                command = [*prefix, sys.executable, "-m", "iopath_bench", *arguments]
                record = json.loads(subprocess.run(command, capture_output=True).stdout)
                seconds = time.monotonic() - began
            field, jobs = CAPPED_JOBS[kind]
            gaps = {r["name"]: r[field] / cap - 1 for r in record["storage"] if r["name"] in jobs}
            holds &= seconds <= MAX_COMMAND_S and max(map(abs, gaps.values())) <= TOLERANCE
            shown = "  ".join(f"{name} {gap:+.1%}" for name, gap in gaps.items())
            print(f"{kind:5} {cap:11,}  {seconds:3.0f} s  {shown}", flush=True)
    return holds
