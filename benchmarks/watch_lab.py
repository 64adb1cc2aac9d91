"""Runs `watch` on unmodified scripts under planted faults, and prints how it did as Markdown.

It needs root. --only picks the cases whose name holds a word, and --keep saves their records.
"""

import tempfile
from pathlib import Path

from benchmarks.rigs.running import Iopath
from benchmarks.rigs.watch_cases import CASES, run_case


def main(only: str = "", keep: Path | None = None) -> bool:
    rights = []
    print("| Script and fault | Lost | Cause | Finding |\n|---|---|---|---|")
    for case in (case for case in CASES if only in case.name):
        with tempfile.TemporaryDirectory() as folder:
            outcome = run_case(case, Iopath(Path(folder), {"XDG_STATE_HOME": folder}))
        if keep:
            (keep / f"{case.name}.json").write_text(outcome.stdout)
        feed = outcome.record["feed"]
        rights.append(outcome.code == 0 and case.is_right(outcome.record))
        lost = "unknown" if feed["starved_fraction"] is None else f"{feed['starved_fraction']:.0%}"
        cause = feed["bottleneck"] if rights[-1] else f"**{feed['bottleneck']}: wrong**"
        print(f"| `{case.name}` | {lost} | {cause} | {case.finding or ''} |", flush=True)
    print(f"\n{sum(rights)} of {len(rights)} are right.")
    return all(rights)
