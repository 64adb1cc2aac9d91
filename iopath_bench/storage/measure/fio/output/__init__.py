"""Reads what fio printed, in any of its formats, whole or in part. Nothing in it is ever run.

The rule: damaged output gives the right figure, or null with the reason, and never a wrong one.

    runs.py      cuts the text into runs, and has each format read them
    *_format.py  each gives sections.py's reports: only what is sure, and whether it is whole
    groups.py    decides each group's figures, and what is missing
"""

import re
from collections.abc import Iterator

from msgspec import ValidationError
from msgspec.structs import replace

from iopath_bench.core.errors import InputError
from iopath_bench.core.paste import split_by_host
from iopath_bench.storage.measure.fio.output.messages import complaint_in, refusal_in
from iopath_bench.storage.measure.fio.output.runs import results_in
from iopath_bench.storage.measure.fio.output.sections import ALL_CLIENTS
from iopath_bench.storage.record import StorageResult

LIMIT_BYTES = 100_000_000
CAPTURE_HINT = "save fio's output with `fio --output-format=json --output=FILE …`."
_WHY_NO_RESULT = {
    ALL_CLIENTS: f"it lacks the servers' own reports, and \"{ALL_CLIENTS}\" is no one group's rate",
    r'"(?:iops|bw|bw_bytes|io_bytes)" ?:': 'its JSON has no rate under a "read" or "write" line',
    r"(?i)\b(?:IOPS|BW)= ?\d": "its rates lack the `read:` or `write:` that fio prints before them",
    r"[345]\W{1,3}fio-\d": "its terse lines should have only `;` between their fields",
    r"\dth=\[|lat \(\wsec\)|\biops +: min|\bbw \(|\[eta ": (
        "it lacks the `read: IOPS=` and `write: IOPS=` lines, and the totals"
    ),
}


def parse_fio_output(text: str, name: str) -> list[StorageResult]:
    """One result for each group of each run, on each host."""
    parts = split_by_host(text)
    try:
        found = [list(results_in(part.text)) for part in parts]
    except ValidationError as error:
        raise InputError(f"{name} is not JSON as fio writes it: {error}.") from error
    if not any(found):
        reason = next(_reasons("\n".join(part.text for part in parts)), "")
        raise InputError(f"{name} holds no fio results{reason}.", CAPTURE_HINT)
    for part, results in zip(parts, found, strict=True):
        if refusal := refusal_in(part.text):
            job = "a later run" if results else "fio"
            results.append(StorageResult(name=job, complete=False, error=refusal))
        elif part.host and not results:
            missing = ("any result from this host",)
            results.append(StorageResult(name="fio", complete=False, missing=missing))
        results[:] = (replace(result, host=part.host) for result in results)
    return [result for results in found for result in results]


def _reasons(text: str) -> Iterator[str]:
    if complaint := complaint_in(text):
        yield f'; it says "{complaint}"'
    yield from (f": {why}" for sign, why in _WHY_NO_RESULT.items() if re.search(sign, text))
