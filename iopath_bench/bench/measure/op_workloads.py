"""Reads xpu-perf's workload files."""

import json
import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from iopath_bench.core.errors import InputError
from iopath_bench.core.textfile import json_object_in, read_text

LIMIT_BYTES, MAX_CASES = 10_000_000, 20_000
_HINT = 'it must be {"cases": [...]}, named after its operator, or {"OPERATOR": [...]}.'


def read_workload(source: str) -> list[tuple[str, dict[str, Any]]]:
    """Each operator with one combination of its arguments."""
    text = read_text(source, limit_bytes=LIMIT_BYTES, hint=_HINT)
    try:
        document = json.loads(json_object_in(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is cut off or is not JSON ({error}).", _HINT) from error
    if isinstance(document, dict) and "cases" in document:
        document = {Path(source).name.partition(".")[0]: document["cases"]}
    groups = document.items() if isinstance(document, dict) else ()
    if not groups or not all(_is_a_list_of_cases(cases) for _, cases in groups):
        raise InputError(f"{source} is not an xpu-perf workload.", _HINT)
    axes = [(op, list(_choices(case, source))) for op, cases in groups for case in cases]
    if (count := sum(math.prod(map(len, choices)) for _, choices in axes)) > MAX_CASES:
        raise InputError(f"{source} has {count:,} cases, and the limit is {MAX_CASES:,}.")
    return [
        (op.strip().lower(), {name: value for pairs in chosen for name, value in pairs})
        for op, choices in axes
        for chosen in product(*choices)
    ]


def _is_a_list_of_cases(cases: object) -> bool:
    return isinstance(cases, list) and bool(cases) and all(isinstance(one, dict) for one in cases)


def _choices(case: dict[str, Any], source: str) -> Iterator[list[list[tuple[str, Any]]]]:
    """A dotted key binds its values together. A case of a whole batch is not expanded."""
    is_expanded = "batch" not in str(case.get("arg_type"))
    for key, given in case.items():
        names = key.split(".")
        values = given if isinstance(given, list) and is_expanded else [given]
        if len(names) == 1:
            yield [[(key, value)] for value in values]
        elif all(isinstance(one, list) and len(one) == len(names) for one in values):
            yield [list(zip(names, one, strict=True)) for one in values]
        else:
            raise InputError(f'in {source}, "{key}" needs lists of {len(names)} values.')
