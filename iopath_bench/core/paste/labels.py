"""Takes off what a log or a parallel shell puts before each line, and keeps the host it names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from iopath_bench.core.paste.vocabulary import (
    ADDRESS,
    HOST,
    family_of,
    is_a_node,
    is_numbered,
    is_output,
)

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?+(?:Z|\ ?[+-]\d\d:?\d\d|\ UTC|\ [AP]M)?"
_DATE = r"(?:\d{4}[-/]\d\d[-/]\d\d[T\ ]|(?:[A-Z][a-z]{2}\ ){1,2}\ ?\d\d?\ )"
_TIME = rf"{_DATE}?{_CLOCK}(?:\ (?:[A-Z]{{3,4}}\ )?20\d\d)?"
_LEVEL = r"(?:INFO|DEBUG|NOTICE|WARN|WARNING|ERROR)"
_SYSLOG = re.compile(
    rf"(?:\ ?>)*\ *(?:{_DATE}{_CLOCK}|\[\ *\d+\.\d+\])\ (?!{_LEVEL})({HOST})"
    r"\ (?:kernel|[\w./@-]+\[\d+\]|(?P<bare>[\w.-]+)):(?:\ |$)"
)
# Each takes one space after it, and no more: the rest is the line's own indentation.
_NAMELESS = re.compile(
    rf"""(?:\ {{0,8}}(?:
      >\ ?                                                  # mail and Markdown
    | (?: (?:[^\t\n]{{1,80}}+\t[^\t\n]{{1,80}}+\t(?=\d{{4}}-))?  # `gh run view --log`
          {_TIME}(?:\ std(?:out|err)\ [FP]|\ \d\d[OE]\+?)?  # containerd, GitLab
        | \[{_TIME}\] | (?:<\d>)?\[\ *\d+\.\d{{3,9}}\](?:\[\ *[TC]\d+\])?
        | [IWE]\d{{4}}\ {_CLOCK}\ +\d+\ \S+\]               # klog
        | (?:-\ )?(?:[\w.]+\ -\ )?{_LEVEL} | \[{_LEVEL}\ ?\] | \#\d+\ \d+\.\d+  # loggers, BuildKit
        | kernel: | stdout: | msg: | nvidia-smi: | kern\ +:\w+\ *:
      )(?::|\ [-|](?=\ ))?(?:[ \t]|$)
    | {_LEVEL}:[\w.]+: | {_LEVEL}\ ?\|\ \[std(?:out|err)\]\ ?  # Python's logging; Avocado
    ))*+""",
    re.VERBOSE,
)
_LABEL = re.compile(
    rf"""\ {{0,8}}(?:
      \[([\w.-]+@)?\d+,(?P<rank>\d+)\]<std(?:out|err)>:(?(1)\ ?)  # mpirun; 5.0 adds job and space
    | (?P<task>\d{{1,6}}):(?:\ |$)                        # srun --label
    | \[pod/(?P<pod>{HOST})/{HOST}\](?:\ |$)              # kubectl logs --prefix
    | \[(?P<bracketed>{HOST})\](?::|\ out:)?\ ?           # torchrun, Intel MPI, Fabric
    | (?P<file>(?:[\w.-]*/)*{HOST})\.(?:txt|log|out)[:-]  # grep, and then its -n
      (?:[1-9]\d*[:-](?!\ \w\w\ |[01][0-9a-f]\.\d))?
    | (?:(?!pdsh@)[\w.-]+@)?(?P<name>{HOST})              # pdsh, clush, docker compose
      (?:(?::|\ +\|)(?:[ \t]|$) | :(?={ADDRESS}\ ) | (?<=\d)\t)  # grep -r; parallel --tag
    | (?P<group>{HOST}\[[\d,-]+\][\w.-]*):(?:\ |$)        # clush -bL
    )""",
    re.VERBOSE,
)
_LINE_NUMBER = re.compile(r" *(\d{1,7})[:\t-]")
_LEADING = re.compile(rf"(?:\(({HOST})\):?|\[({HOST}):\d+\]:?|({HOST})(?=[ ,]|$),?) ?")
_PLAIN_NAME = re.compile(r"[a-z][a-z.-]+")
_MIN_LINES_OF_A_PLAIN_NAME = 10  # a word such as `before` or `ssd` captions a few
_SHELL_ERROR = re.compile(r"(?:sudo|ssh|-?(?:/bin/)?(?:ba)?sh): |NVIDIA-SMI has failed")
_CONTINUATION = re.compile(r"\s*(?:Lnk(?:Cap|Sta)|Subsystem|Control|Status):")


class Line(NamedTuple):
    text: str
    """Without quoting, time stamps and the like."""
    label: str | None = None
    """The name at its start. Until that is known for a host's, `text` still has it."""
    after_label: str = ""
    logged_by: str | None = None
    """The host in a syslog prefix."""
    is_quoted: bool = False
    """Within a report of one machine, where nothing names another."""


def labelled_lines(printed: list[str]) -> list[Line]:
    """Each label that is left, and each `logged_by`, names a host."""
    lines = _with_leading_names(list(_parsed(_without_line_numbers(printed))))
    lines = list(_without_captions(lines))
    hosts = _host_labels(lines)
    # Syslog lines among other output are that same machine's.
    others = (line for line in lines if not line.logged_by and line.label not in hosts)
    trusts_syslog = not any(is_output(line.text) for line in others)
    for at, line in enumerate(lines):
        if line.label in hosts:
            lines[at] = Line(line.after_label, line.label)
        elif line.label or line.logged_by:
            lines[at] = Line(line.text, logged_by=line.logged_by if trusts_syslog else None)
    return lines


def _without_line_numbers(lines: list[str]) -> list[str]:
    """`grep -n`'s look like the task numbers of `srun -l`, but those begin at 0 and recur."""
    marks = [
        None if (mark := _LINE_NUMBER.match(line)) and is_output(line) else mark for line in lines
    ]
    numbers = [int(mark[1]) for mark in marks if mark and is_output(mark.string[mark.end() :])]
    if len(numbers) < 2 or numbers[0] == 0 or numbers != sorted(set(numbers)):
        return lines
    return [line[mark.end() :] if mark else line for line, mark in zip(lines, marks, strict=True)]


def _parsed(printed: list[str]) -> Iterator[Line]:
    """A bug report quotes files and logs of all kinds, under whatever names its machine has had."""
    is_inside = False
    for line in map(_parse, printed):
        if "NVIDIA bug report log file" in line.text and not (line.label or line.logged_by):
            is_inside = "Start of" in line.text
        yield Line(line.text, is_quoted=True) if is_inside else line


def _parse(line: str) -> Line:
    if line.startswith(("\t", " " * 12)) or not line:  # most lines, and no prefix begins so
        return Line(line)
    text, logged_by = _without_stamps(line)
    label = _LABEL.match(text)
    if label is None or is_output(text):
        return Line(text, logged_by=logged_by)
    kind = label.lastgroup or ""
    name = f"{kind} {label[kind]}" if kind in ("rank", "task") else label[kind]
    stem = name.rpartition("/")[2]
    if any(map(str.isdigit, stem)):  # `dumps/trn1.txt`, unlike `trn1/lspci.txt`
        name = stem
    return Line(text, name, _without_stamps(text[label.end() :])[0], logged_by)


def _without_stamps(line: str) -> tuple[str, str | None]:
    """With the host that a syslog prefix names."""
    syslog = _SYSLOG.match(line)
    if syslog and syslog["bare"] and is_output(line[syslog.start(1) :]):
        syslog = None  # a time stamp, and then fio's job name of two words
    line = line[syslog.end() :] if syslog else line
    prefix = _NAMELESS.match(line)
    return line[prefix.end() if prefix else 0 :], syslog[1] if syslog else None


def _with_leading_names(lines: list[Line]) -> list[Line]:
    """Labels the names that nothing marks but their place, at the start of line after line."""
    led: dict[str, dict[int, Line]] = defaultdict(dict)
    for at, line in enumerate(lines):
        if not (line.label or line.is_quoted) and (start := _LEADING.match(line.text)):
            name = start[start.lastindex or 0]
            if is_a_node(name) or _PLAIN_NAME.fullmatch(name):
                rest = _parse(line.text[start.end() :]).text
                led[name][at] = line._replace(label=name, after_label=rest)
    families = {family_of(name) for name in led if _leads_output(name, list(led[name].values()))}
    named = {at: led[name][at] for name in led if family_of(name) in families for at in led[name]}
    return [named.get(at, line) for at, line in enumerate(lines)]


def _leads_output(name: str, lines: list[Line]) -> bool:
    """A driver's name, a job's or a table's first cell is part of what the tool printed."""
    known = [line for line in lines if is_output(line.after_label)]
    revealed = [line for line in known if not is_output(line.text)]
    if not is_a_node(name):
        return len(revealed) > 1 and len(lines) >= _MIN_LINES_OF_A_PLAIN_NAME
    heads_a_table = any("pcie.link." in line.after_label for line in known)
    return len(known) > 1 and (bool(revealed) or heads_a_table)


def _without_captions(lines: list[Line]) -> Iterator[Line]:
    """`echo "Card: $(lspci …)"` labels only a first line. A node's name there is a title."""
    prefixes = {
        line.label
        for line, following in pairwise([*lines, Line("")])
        if line.label and not (_CONTINUATION.match(following.text) and is_output(line.after_label))
    }
    for line in lines:
        if line.label is None or line.label in prefixes:
            yield line
        else:
            yield Line(f"== {line.label} ==" if is_a_node(line.label) else "")
            yield Line(line.after_label)


def _host_labels(lines: list[Line]) -> set[str]:
    """The names that stand before output, and their like: a host may have printed only an error."""
    labelled = [(line.label, line.after_label) for line in lines if line.label]
    families = {family_of(name) for name, text in labelled if is_output(text)}
    is_all_labelled = families and not any(is_output(line.text) for line in lines)
    return {
        name
        for name, text in labelled
        if family_of(name) in families
        or (is_all_labelled and (is_numbered(name) or _SHELL_ERROR.match(text)))
    }
