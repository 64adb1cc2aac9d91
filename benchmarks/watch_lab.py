"""Runs `watch` on unmodified scripts under planted faults, and prints how it did as Markdown.

It exits 1 if a case is wrong. It needs root, and a quiet machine.
Usage, from the checkout: python -m scripts.watch_lab [--only WORD] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.rigs.running import Iopath
from benchmarks.rigs.watch_cases import CASES, run_case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this")
    parser.add_argument("--keep", type=Path, help="save each case's record here")
    options = parser.parse_args()
    rights = []
    print("| Script and fault | Lost | Cause | Finding |\n|---|---|---|---|")
    for case in (case for case in CASES if options.only in case.name):
        with tempfile.TemporaryDirectory() as folder:
            outcome = run_case(case, Iopath(Path(folder), {"XDG_STATE_HOME": folder}))
        if options.keep:
            (options.keep / f"{case.name}.json").write_text(outcome.stdout)
        feed = outcome.record["feed"]
        rights.append(outcome.code == 0 and case.is_right(outcome.record))
        lost = "unknown" if feed["starved_fraction"] is None else f"{feed['starved_fraction']:.0%}"
        cause = feed["bottleneck"] if rights[-1] else f"**{feed['bottleneck']}: wrong**"
        print(f"| `{case.name}` | {lost} | {cause} | {case.finding or ''} |", flush=True)
    print(f"\n{sum(rights)} of {len(rights)} are right.")
    sys.exit(not all(rights))


if __name__ == "__main__":
    main()
