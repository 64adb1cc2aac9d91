"""Times `check-links --from` on a dump, and on ten copies of it in ten PCI domains.

It exits 1 if the dump takes over 0.5 s, or the copies over ten times as long.
Usage: python scripts/time_lspci.py LSPCI.txt
"""

import re
import statistics
import sys
import tempfile
from pathlib import Path

from time_commands import time_once

TARGET_S = 0.5
COPIES = 10
REPEATS = 11


def median_s(dump: Path) -> float:
    arguments = ["check-links", "--from", str(dump.resolve())]
    return statistics.median(time_once(arguments) for _ in range(REPEATS))


def main() -> None:
    dump = Path(sys.argv[1])
    address = re.compile(r"^(?:\w{4}:)?(?=\w\w:\w\w\.\d )", re.MULTILINE)
    text = dump.read_text()
    count = len(address.findall(text))
    with tempfile.TemporaryDirectory() as folder:
        larger = Path(folder, "larger.txt")
        larger.write_text("".join(address.sub(f"{domain:04x}:", text) for domain in range(COPIES)))
        one_s, many_s = median_s(dump), median_s(larger)
    print(f"{one_s:5.2f} s for {count:,} devices\n{many_s:5.2f} s for {COPIES * count:,} devices")
    sys.exit(one_s > TARGET_S or many_s > COPIES * one_s)


if __name__ == "__main__":
    main()
