"""Host names that nothing marks as such but their place, at the start of line after line."""

import re
from collections import defaultdict

from iopath_bench.core.paste.headings import family_of, is_a_node
from iopath_bench.core.paste.prefixes import HOST, Line, is_output, parse_line

_LEADING = re.compile(rf"(?:\(({HOST})\):?|\[({HOST}):\d+\]:?|({HOST})(?=[ ,]|$),?) ?")
_PLAIN_NAME = re.compile(r"[a-z][a-z.-]+")
_MIN_LINES_OF_A_PLAIN_NAME = 10  # a word such as `before` or `ssd` captions a few


def with_leading_names(lines: list[Line]) -> list[Line]:
    led: dict[str, dict[int, Line]] = defaultdict(dict)
    for at, line in enumerate(lines):
        if line.label or line.is_quoted or line.text.startswith("\t"):
            continue
        if start := _LEADING.match(line.text):
            name = start[start.lastindex or 0]
            if is_a_node(name) or _PLAIN_NAME.fullmatch(name):
                rest = parse_line(line.text[start.end() :]).text
                led[name][at] = line._replace(label=name, after_label=rest)
    families = {family_of(name) for name in led if _is_a_host(name, list(led[name].values()))}
    named = {
        at: one for name in led if family_of(name) in families for at, one in led[name].items()
    }
    return [named.get(at, line) for at, line in enumerate(lines)] if named else lines


def _is_a_host(name: str, lines: list[Line]) -> bool:
    """A driver's name, a job's or a table's first cell is part of what the tool printed."""
    known = [line for line in lines if is_output(line.after_label)]
    revealed = [line for line in known if not is_output(line.text)]
    if not is_a_node(name):
        return len(revealed) > 1 and len(lines) >= _MIN_LINES_OF_A_PLAIN_NAME
    heads_a_table = any("pcie.link." in line.after_label for line in known)
    return len(known) > 1 and (bool(revealed) or heads_a_table)
