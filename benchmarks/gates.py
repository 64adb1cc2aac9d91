"""Audits this machine twenty times: do `compare` and `fleet` pass the repeats?

Each run is also set against itself at half its storage's speed, which must not pass.
Runs that are already in FOLDER are used again.
"""

import tempfile
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise, permutations
from pathlib import Path

from benchmarks.rigs.fleets import CODES, on_host, scaled, write_runs
from iopath_bench import Record, audit, compare, fleet, load_record, save_record
from iopath_bench.compare.figures import compared_figures
from iopath_bench.compare.metrics import title_of

RUNS = 20


def as_folder(place: str, records: Iterable[Record]) -> Path:
    return write_runs(Path(tempfile.mkdtemp(dir=place)), records)


def codes(title: str, results: Iterable[Record]) -> set[int]:
    counts = Counter(CODES[result.status] for result in results)
    print(f"{title}: " + ", ".join(f"{n} exit {code}" for code, n in sorted(counts.items())))
    return set(counts)


def print_spreads(runs: list[Record]) -> None:
    figures = list(map(compared_figures, runs))
    for key in figures[0]:
        values = [one[key].value for one in figures if key in one]
        print(f"{title_of(*key)}: the highest is {max(values) / min(values):.2f} times the lowest")


def main(folder: Path, profile: str = "quick") -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{number}.json" for number in range(RUNS)]
    for file in (one for one in files if not one.exists()):
        save_record(audit(profile=profile), file)
    runs = list(map(load_record, files))
    nodes = [on_host(run, f"node{number}") for number, run in enumerate(runs)]
    print_spreads(runs)
    with tempfile.TemporaryDirectory() as place:
        splits = [(as_folder(place, runs[:n]), as_folder(place, runs[n:])) for n in range(1, RUNS)]
        fleets = [as_folder(place, nodes[:size]) for size in range(2, RUNS + 1)]
        healthy = [
            codes("Each against the last", (compare(*pair) for pair in pairwise(runs))),
            codes("Every ordered pair", (compare(*pair) for pair in permutations(runs, 2))),
            codes("The later runs against the earlier", (compare(*split) for split in splits)),
            codes(f"As fleets of 2 to {RUNS} nodes", map(fleet, fleets)),
        ]
    halved = codes("Each at half speed", (compare(run, scaled(run, 0.5)) for run in runs))
    return set.union(*healthy) == {0} and 0 not in halved
