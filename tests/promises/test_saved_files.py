"""What a release saved must open, whole, in every later one. Add files here; never change one."""

import gzip
import json
import tomllib
from pathlib import Path

import jsonschema
import msgspec
import pytest

import iopath_bench
from docs.write_schema import SCHEMA_FILE, schema_text
from iopath_bench.cli.reports import TIMELINE, render
from iopath_bench.core.overwriting import REPORTS, require_replaceable
from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record_files import encode_record
from iopath_bench.report.formats import extensions

HERE = Path(__file__).parent
RECORDS = sorted(HERE.glob("records/format-*/*.json.gz"))
each_record = pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.name)


def saved_fields(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def losses(saved, opened, place="$"):
    """Where `opened` lacks or has changed something of `saved`. It may have more."""
    if isinstance(saved, dict) and isinstance(opened, dict):
        pairs = ((key, value, opened.get(key, ...)) for key, value in saved.items())
    elif isinstance(saved, list) and isinstance(opened, list) and len(saved) == len(opened):
        pairs = zip(range(len(saved)), saved, opened, strict=True)
    else:
        return [] if saved == opened else [place]
    return [loss for key, *both in pairs for loss in losses(*both, f"{place}.{key}")]


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def test_a_lost_or_changed_field_is_noticed():
    assert losses({"a": [{"b": 1, "c": None}]}, {"a": [{"b": 2}], "d": 0}) == ["$.a.0.b", "$.a.0.c"]


@each_record
def test_a_saved_record_opens_whole(path):
    opened = json.loads(encode_record(iopath_bench.load_record(path)))
    assert losses(saved_fields(path), opened) == []


@each_record
def test_a_saved_record_is_drawn_in_every_format_that_a_later_run_may_replace(path, tmp_path):
    record = iopath_bench.load_record(path)
    for extension in (*extensions(), TIMELINE):
        (tmp_path / "out").write_bytes(content := render(record, extension))
        assert require_replaceable(tmp_path / "out", REPORTS).size_bytes == len(content) > 0


@pytest.mark.parametrize("path", sorted(HERE.glob("outputs/*")), ids=lambda path: path.name)
def test_what_an_earlier_release_wrote_may_be_replaced(path):
    assert require_replaceable(path, REPORTS).size_bytes


def test_there_is_a_record_of_every_command_and_benchmark():
    records = list(map(saved_fields, RECORDS))
    kinds = {record["command"] for record in records}
    kinds |= {case["kind"] for record in records for case in record["benchmarks"]}
    assert kinds >= {
        *("check-links", "storage", "saturate", "watch", "audit", "suite", "compare", "fleet"),
        *("train", "infer", "max-batch", "accuracy", "scaling", "soak", "ops", "llm"),
    }


@pytest.mark.parametrize("path", sorted(HERE.glob("profiles/*.toml")), ids=lambda path: path.name)
def test_a_saved_profile_opens_whole(path):
    saved = tomllib.loads(path.read_text())
    saved.pop("extends", None)
    assert losses(saved, as_json(load_profile(path))) == []


def test_the_published_schema_is_current():
    assert SCHEMA_FILE.read_text() == schema_text(), "run: python -m docs.write_schema"


def test_the_schema_takes_every_saved_record_and_no_damaged_one():
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA_FILE.read_text()))
    for record in map(saved_fields, RECORDS):
        validator.validate(record)
    assert not validator.is_valid(record | {"status": "fine"})
