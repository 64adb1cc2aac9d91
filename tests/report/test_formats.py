"""Each format, as a real reader of it sees it. Names must stay text."""

import csv
import io

import pytest
from markdown_it import MarkdownIt
from prometheus_client.parser import text_string_to_metric_families

from iopath_bench import save_record
from iopath_bench.cli import reports
from iopath_bench.report import formats
from iopath_bench.report.formats import extensions
from iopath_bench.report.text import printable
from tests.support.nodes import judged, measured
from tests.support.records import record

every_command = pytest.mark.parametrize("command", ["audit", "compare", "fleet"])


def render(one, extension):
    return reports.render(one, extension).decode()


@every_command
def test_markdown_holds_no_markup_but_its_own(hostile, command):
    tokens = MarkdownIt("gfm-like").parse(render(hostile[command], ".md"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type.split("_")[0] for child in inline} == {"text", "strong", "em"}
    assert sum(child.type == "em_open" for child in inline) == 1
    assert not {token.type for token in tokens} & {"html_block", "code_block", "ordered_list_open"}
    assert any(printable(hostile["text"]) in child.content for child in inline)


@every_command
@pytest.mark.parametrize("separator", [",", ";"])
def test_csv_holds_no_formula(hostile, command, separator):
    text = render(hostile[command], ".csv")
    rows = list(csv.reader(io.StringIO(text), delimiter=separator))
    assert not [cell for row in rows for cell in row if cell.startswith(("=", "@", "+", "-"))]
    assert {len(row) for row in csv.reader(io.StringIO(text))} == {12}


def test_csv_gives_figures_as_numbers():
    rows = csv.DictReader(io.StringIO(render(judged(measured()), ".csv")))
    values = {(row["name"], row["subject"]): row["value"] for row in rows}
    assert float(values["storage_read_bytes_per_s", "sequential-read"]) == 6.5e9


def test_prometheus_labels_stay_text_and_no_series_repeats(hostile):
    audit = hostile["audit"]
    samples = [
        sample
        for family in text_string_to_metric_families(render(audit, ".prom"))
        for sample in family.samples
    ]
    assert {sample.labels["host"] for sample in samples} == {printable(hostile["text"])}
    assert len({(one.name, *one.labels.values()) for one in samples}) == len(samples)
    statuses = {one.labels["status"]: one.value for one in samples if one.name == "iopath_status"}
    assert statuses == {"pass": 0, "warn": 0, "fail": 1, "unknown": 0}
    assert "iopath_storage_write_bytes_per_second" not in {one.name for one in samples}


@every_command
@pytest.mark.parametrize("flags", [[], ["--brief"]])
def test_the_terminal_gets_no_control_characters(cli, tmp_path, hostile, command, flags):
    save_record(hostile[command], tmp_path / "run.json")
    outcome = cli("report", "run.json", *flags)
    assert outcome.code == 1
    assert outcome.stdout.replace("\n", "").isprintable()
    assert (outcome.stdout.count("\n") == 1) == bool(flags)
    assert flags or "[red]m[/red]" in outcome.stdout


@pytest.mark.parametrize("extension", extensions())
@pytest.mark.parametrize(
    "command",
    ["audit", "bench", "check-links", "compare", "fleet", "saturate", "storage", "suite", "watch"],
)
def test_a_run_that_measured_nothing_can_be_saved_in_any_format(command, extension):
    said = "UNFINISHED" if extension in (".md", ".html") else "unknown"
    assert said in render(record(command, complete=False), extension)


def test_a_new_format_is_one_module(cli, tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text("render = lambda report: report.blocks[0].label.encode()")
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    save_record(record("storage", complete=False), tmp_path / "run.json")
    cli("report", "run.json", "--out", "run.toy")
    assert (tmp_path / "run.toy").read_text() == "UNFINISHED"
