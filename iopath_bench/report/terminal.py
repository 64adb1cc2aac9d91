"""Draws a view for a terminal. Everything goes in as `Text`, so nothing is read as markup."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from iopath_bench.core import units
from iopath_bench.core.findings import Status
from iopath_bench.report import view
from iopath_bench.report.text import printable, sparkline

_COLOURS: dict[Status | None, str] = {
    "pass": "green",
    "warn": "yellow",
    "fail": "red",
    "unknown": "magenta",
    None: "",
}
_LABEL_WIDTH = 7
_BAR_WIDTH = 20
_ADDRESS_WIDTH = 20
_EIGHTHS = " ▏▎▍▌▋▊▉█"


def draw(blocks: Sequence[view.Block]) -> RenderableType:
    parts: list[RenderableType] = []
    drawable = [block for block in blocks if not isinstance(block, view.Plot)]
    for previous, block in zip([None, *drawable], drawable, strict=False):
        continues_headline = isinstance(previous, view.Headline) and isinstance(block, view.Facts)
        if previous and not continues_headline and not isinstance(previous, view.Heading):
            parts.append(Text())
        parts.append(_draw(block))
    return Group(*parts)


def _draw(block: view.TextBlock) -> RenderableType:
    match block:
        case view.Headline(status, label, text):
            return _labelled([(_text(label, f"bold {_COLOURS[status]}"), _text(text, "bold"))])
        case view.Heading(text):
            return _text(text, "bold")
        case view.Checklist(items):
            return _grid(None, "nnw", list(map(_item_row, items)))
        case view.Facts(rows):
            return _labelled([(_text(label, "dim"), _text(text)) for label, text in rows])
        case view.Findings():
            return _labelled(list(_finding_rows(block)))
        case view.Table(header, rows):
            colours = (_COLOURS[block.status_of(index)] for index in range(len(rows)))
            cells = [
                [_text(c, colour) for c in row] for row, colour in zip(rows, colours, strict=True)
            ]
            return _grid(header, block.alignment, cells)
        case view.Bars(title, unit, bars, full_scale):
            return _grid([title, unit, "", ""], "lrll", [_bar_row(b, full_scale) for b in bars])
        case view.TimeChart(title, series):
            return Group(_text(title, "dim"), _grid(None, "lll", list(map(_series_row, series))))
        case view.Tree(header):
            tree_rows = [_tree_row(branch, node) for branch, node in block.walk()]
            return _grid(header, "l" * (len(header) - 1) + "w", tree_rows, crop_first=True)


def _text(content: str, style: str = "") -> Text:
    return Text(printable(content), style)


def _labelled(rows: list[tuple[Text, Text]]) -> Grid:
    grid = Grid.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, content in rows:
        label.pad_right(max(0, _LABEL_WIDTH - len(label)))
        grid.add_row(label, content)
    return grid


def _grid(
    header: Sequence[str] | None,
    alignment: str,
    rows: list[list[Text]],
    *,
    crop_first: bool = False,
) -> Grid:
    grid = Grid.grid(padding=(0, 2))
    for index, side in enumerate(alignment):
        # Only words give way in a narrow terminal: a cropped figure would mislead.
        grid.add_column(
            justify="right" if side == "r" else "left",
            no_wrap=side == "n" or (index > 0 and side != "w"),
            overflow="fold",
            min_width=_ADDRESS_WIDTH if crop_first and index == 0 else None,
        )
    if header:
        grid.add_row(*(_text(title, "dim") for title in header))
    for row in rows:
        if crop_first:
            row[0].no_wrap, row[0].overflow = True, "ellipsis"
        grid.add_row(*row)
    return grid


def _finding_rows(block: view.Findings) -> Iterator[tuple[Text, Text]]:
    for finding in block.findings:
        content = Text.assemble(_text(finding.subject, "bold"), ": ", _text(finding.message))
        yield _text(view.label_of(finding), _COLOURS[finding.status]), content
        if finding.fix:
            yield Text(), _text(f"→ {finding.fix}", "dim")


def _bar_row(bar: view.Bar, full_scale: float) -> list[Text]:
    if bar.value is None:
        return [_text(bar.label), _text("-"), _text("not measured", "dim"), Text()]
    if bar.value > full_scale:
        shape = "█" * (_BAR_WIDTH - 1) + "▶"
    else:
        whole, part = divmod(max(1, round(8 * _BAR_WIDTH * bar.value / full_scale)), 8)
        shape = "█" * whole + _EIGHTHS[part].strip()
    colour = _COLOURS[bar.status]
    figure = _text(units.number(bar.value))
    return [
        _text(bar.label),
        figure,
        _text(shape, colour or "cyan"),
        _text(bar.note, colour or "dim"),
    ]


def _series_row(series: view.Series) -> list[Text]:
    return [_text(series.label), _text(sparkline(series.fractions), "cyan"), _text(series.summary)]


def _item_row(item: view.Item) -> list[Text]:
    return [_text(item.label, _COLOURS[item.status] or "dim"), _text(item.name), _text(item.text)]


def _tree_row(branch: str, node: view.Node) -> list[Text]:
    colour = "" if node.status == "pass" else _COLOURS[node.status]
    label = Text.assemble((branch, "dim"), _text(node.label, colour))
    return [label, *(_text(cell, colour) for cell in node.cells)]
