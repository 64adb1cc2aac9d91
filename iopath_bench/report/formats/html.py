"""One file that needs no network and runs no script.

The browser lays the charts out, so their text keeps its size at any width, as a picture's does not.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from iopath_bench.core import units
from iopath_bench.report.formats import Report
from iopath_bench.report.text import printable
from iopath_bench.report.view import label_of


def render(report: Report) -> bytes:
    environment = Environment(
        loader=PackageLoader("iopath_bench.report"),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "label": label_of,
        "number": units.number,
        "duration": units.duration,
        "outlines": _outlines,
    }
    page = environment.get_template("page.html")
    return page.render(blocks=report.blocks, byline=report.byline).encode()


def _outlines(fractions: Sequence[float | None]) -> Iterator[str]:
    """Polygons in a box one column wide for each value, and 100 high. A gap stays a gap."""
    for is_gap, stretch in groupby(enumerate(fractions), lambda column: column[1] is None):
        tops = [(x, 100 - 100 * min(1, max(0, fraction or 0))) for x, fraction in stretch]
        if not is_gap:
            steps = " ".join(f"{x},{y:.1f} {x + 1},{y:.1f}" for x, y in tops)
            yield f"{tops[0][0]},100 {steps} {tops[-1][0] + 1},100"
