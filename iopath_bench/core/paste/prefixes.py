"""Parts a line into what a log or a parallel shell put before it, and what the tool printed."""

import re
from typing import NamedTuple

HOST = r"[A-Za-z0-9][\w.-]{0,100}"
_ADDRESS = r"(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[01][0-9a-fA-F]\.[0-7]"
_CSV_FIELD = r"(?:[\w ./%-]|:(?! )){0,80}+(?:\[[\w /%]{1,30}\])?+"
# How lines of lspci, nvidia-smi, the kernel and fio begin. `trn05: ` and `LnkSta: ` look alike,
# so a name is a host's only if it stands before one of these.
_OUTPUT = re.compile(
    rf"""[ \t]*+(?:
      {_ADDRESS}(?:/|[ \t]+)\S | Lnk(?:Cap|Sta|Ctl)2?: | Capabilities:\ [\[<]
    | (?:Max|Current)\ +:\ \d | Unable\ to\ determine\ the\ device | Start\ of\ NVIDIA\ bug
    | GPU\ (?:{_ADDRESS}|Link\ Info) | =+NVSMI | PCIe\ Generation | Link\ Width | Bus\ Id\ +:
    | </?(?:nvidia_smi_log|gpu\ id|pci_gpu_link_info|\w+_link_(?:gen|width))
    | (?:{_CSV_FIELD},\ ?+){{0,60}}(?:pcie\.link\.|{_ADDRESS},|\d,\ \d)
    | (?:[\w-]+\ )?{_ADDRESS}:\  | NVRM:
    | fio(?:-\d|:\ ) | (?!\[)[^:|]{{1,200}}+:\ \(g(?:roupid)?=\d | Run\ status\ group
    | (?:READ|WRITE|TRIM|MIXED):\ (?:bw|io)= | (?:read|write|trim|mixed)\ ?:\ (?:IOPS|io)=
    | fsync/fdatasync | (?:sync|[cs]?lat)\ (?:percentiles\ )?\([num]sec\) | \|\ +\d+\.\d+th=
    | "(?:read|write|io_bytes|bw_bytes|bw|iops|error)"\ : | Starting\ \d+\ (?:process|thread)
    | "(?:fio\ version|jobname)" | [2-5];(?:fio-|[^;\n]+;\d+;\d+;)
    )""",
    re.VERBOSE,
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
      (?:(?::|\ +\|)(?:[ \t]|$) | :(?={_ADDRESS}\ ) | (?<=\d)\t)  # grep -r; parallel --tag
    | (?P<group>{HOST}\[[\d,-]+\][\w.-]*):(?:\ |$)        # clush -bL
    )""",
    re.VERBOSE,
)
_LINE_NUMBER = re.compile(r" *(\d{1,7})[:\t-]")


class Line(NamedTuple):
    text: str
    """Without quoting, time stamps and the like."""
    label: str | None = None
    """What may be a host's name at the start of `text`."""
    after_label: str = ""
    logged_by: str | None = None
    """The host in a syslog prefix."""
    is_quoted: bool = False
    """Within a report of one machine, where nothing names another."""


def is_output(text: str) -> bool:
    return _OUTPUT.match(text) is not None


def without_line_numbers(lines: list[str]) -> list[str]:
    """`grep -n`'s look like the task numbers of `srun -l`, but those begin at 0 and recur."""
    marks = [
        None if (mark := _LINE_NUMBER.match(line)) and is_output(line) else mark for line in lines
    ]
    numbers = [int(mark[1]) for mark in marks if mark and is_output(mark.string[mark.end() :])]
    if len(numbers) < 2 or numbers[0] == 0 or numbers != sorted(set(numbers)):
        return lines
    return [line[mark.end() :] if mark else line for line, mark in zip(lines, marks, strict=True)]


def parse_line(line: str) -> Line:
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
