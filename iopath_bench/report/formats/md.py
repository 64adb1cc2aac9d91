"""Markdown for tickets, in GitHub's dialect."""

import re
from collections.abc import Iterable, Iterator, Sequence

from iopath_bench.core import units
from iopath_bench.report import view
from iopath_bench.report.formats import Report
from iopath_bench.report.text import printable, sparkline

# What would start markup, a tag, an entity, maths, a mention, an emoji or a bare link.
_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&$@]|:(?=//)|(?<!\w):(?=\w)|(?<=www)\.", re.I)


def render(report: Report) -> bytes:
    parts = ["\n".join(_lines(one)) for one in report.blocks if not isinstance(one, view.Plot)]
    return ("\n\n".join([*parts, f"*{_text(report.byline)}*"]) + "\n").encode()


def _text(content: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(content.strip()))


def _lines(block: view.TextBlock) -> Iterable[str]:
    match block:
        case view.Headline(_, label, text):
            return [f"# {_text(label)}: {_text(text)}"]
        case view.Heading(text):
            return [f"## {_text(text)}"]
        case view.Facts(rows):
            return (_item(label, text) for label, text in rows)
        case view.Checklist(items):
            return _table(["result", "of", ""], "lll", ([i.label, i.name, i.text] for i in items))
        case view.Findings():
            return _findings(block)
        case view.Table(header, rows):
            return _table(header, block.alignment, rows)
        case view.Bars(title, unit, bars):
            cells = ([bar.label, _figure(bar.value), bar.note] for bar in bars)
            return _table([title, unit, ""], "lrl", cells)
        case view.TimeChart(title, series):
            lines = ([one.label, sparkline(one.fractions), one.summary] for one in series)
            return _table([title, "", ""], "lll", lines)
        case view.Tree(header):
            branches = ([stem + node.label, *node.cells] for stem, node in block.walk())
            return _table(header, "l" * len(header), branches)


def _figure(value: float | None) -> str:
    return "not measured" if value is None else units.number(value)


def _item(label: str, text: str) -> str:
    """Text never starts a line, where a digit or a dash would start a list."""
    return f"- **{_text(label)}** {_text(text)}" if label.strip() else f"  - ↳ {_text(text)}"


def _findings(block: view.Findings) -> Iterator[str]:
    for finding in block.findings:
        yield _item(view.label_of(finding), f"{finding.subject}: {finding.message}")
        if finding.fix:
            yield _item("", finding.fix)


def _table(header: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> Iterator[str]:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    yield line(map(_text, header))
    yield line("--:" if side == "r" else "---" for side in alignment)
    yield from (line(map(_text, row)) for row in rows)
