"""Writes the record's JSON Schema from its types.

Usage, from the checkout: python -m docs.write_schema
"""

import ast
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

import iopath_bench
from iopath_bench.core.record import FORMAT, Record

SCHEMA_FILE = Path(__file__).with_name("record.schema.json")


def schema_text() -> str:
    """One definition on each line, so that a change to one type is a change to one line."""
    schema = msgspec.json.schema(Record)
    definitions: dict[str, Any] = schema.pop("$defs")
    for name, field, meaning in field_docstrings("core/*.py", "*/record.py", "*/record/*.py"):
        if field in (properties := definitions.get(name, {}).get("properties", {})):
            properties[field] = properties[field] | {"description": meaning}
    head = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"An iopath record, format {FORMAT}",
        **schema,
    }
    return f'{{\n{_lines(head, " ")},\n "$defs": {{\n{_lines(definitions, "  ")}\n }}\n}}\n'


def _lines(entries: dict[str, Any], indent: str) -> str:
    return ",\n".join(f'{indent}"{key}": {json.dumps(value)}' for key, value in entries.items())


def field_docstrings(*patterns: str) -> Iterator[tuple[str, str, str]]:
    """Each with its class and field. Python keeps none of them at run time."""
    package = Path(iopath_bench.__file__).parent
    for path in sorted({path for pattern in patterns for path in package.glob(pattern)}):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            for pair in pairwise(node.body if isinstance(node, ast.ClassDef) else ()):
                match pair:
                    case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(meaning))):
                        yield node.name, field, " ".join(meaning.split())


if __name__ == "__main__":
    SCHEMA_FILE.write_text(schema_text())
