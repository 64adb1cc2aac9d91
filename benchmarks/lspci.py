"""Times `check-links --from` on a dump, and on ten copies of it in ten PCI domains.

The targets are 0.5 s for the dump, and at most ten times that for the copies.
"""

import re
import statistics
import tempfile
from pathlib import Path

from benchmarks.commands import time_once

TARGET_S = 0.5
COPIES = 10
REPEATS = 11


def median_s(dump: Path) -> float:
    arguments = ["check-links", "--from", str(dump.resolve())]
    return statistics.median(time_once(arguments) for _ in range(REPEATS))


def main(dump: Path) -> bool:
    address = re.compile(r"^(?:\w{4}:)?(?=\w\w:\w\w\.\d )", re.MULTILINE)
    text = dump.read_text()
    count = len(address.findall(text))
    with tempfile.TemporaryDirectory() as folder:
        larger = Path(folder, "larger.txt")
        larger.write_text("".join(address.sub(f"{domain:04x}:", text) for domain in range(COPIES)))
        one_s, many_s = median_s(dump), median_s(larger)
    print(f"{one_s:5.2f} s for {count:,} devices\n{many_s:5.2f} s for {COPIES * count:,} devices")
    return one_s <= TARGET_S and many_s <= COPIES * one_s
