"""What stands before a run's results: its command line, a line for each job, and their count."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

from iopath_bench.storage.measure.fio.output.groups import SYNC_OPTIONS
from iopath_bench.storage.measure.fio.output.sections import Job

NAME = r"^[ \t]{0,64}(?:<[^>\n]{1,200}> )?(\S.{0,200}?)"  # a client puts the server's name first
COMMAND = re.compile(r"^[^=\n]{0,200}?(?<![\w-])fio[ \t]+(?:--?[a-z]|\\$|\S+\.(?:fio|job)\b)", re.M)
_PLAN = re.compile(rf"{NAME}: \(g=(\d{{1,6}})\): (rw=\w+,.*)", re.MULTILINE)
_STARTING = re.compile(r"(> )?Starting (\d{1,6}) (?:process|thread)\w*(?: and (\d{1,6}))?")
_VERSION = re.compile(r"(?<![\w/-])fio-\d\.\d[\w.-]{0,40}(?=\s*\n)")
_VERSION_LINE = re.compile(r"\s*fio-\d\S*\s*$")
_OPENING = re.compile(r"\s*(?:\[global\]|Starting \d+ (?:process|thread))")
_RESULT = re.compile(
    r'^[ \t]*[2-5];|"fio version"|"jobname"|\(groupid=\d|: (?:IOPS|bw|io)=|sync percentiles'
    r"|Run status group",
    re.MULTILINE,
)
_OPTION = re.compile(rf"(?<!\w)(direct|buffered|{'|'.join(SYNC_OPTIONS)})(?:=| +)(\d{{1,9}})\b")


class Banner(Struct, frozen=True, kw_only=True):
    plans: Mapping[int, list[Job]] = {}
    """By group: each job's name and options."""
    options: Mapping[str, str] = {}
    """Those of a command line or job file that was pasted with the output."""
    job_count: int = 0
    server_count: int = 0
    version: str | None = None

    @property
    def jobs(self) -> list[Job]:
        return [job for jobs in self.plans.values() for job in jobs]


def split_at_banners(text: str) -> Iterator[tuple[Banner, str]]:
    """Any line of a banner begins another run, once the run before it has results.

    So does a job's line after fio's version. A client prints none, and many servers' lines.
    """
    lines: list[str] = []
    has_version = has_results = False
    for line in text.splitlines(keepends=True):
        is_version = _VERSION_LINE.match(line) is not None
        is_opening = is_version or "(g=" in line or ("fio" in line and COMMAND.match(line))
        if (is_opening and (has_version or has_results)) or (has_results and _OPENING.match(line)):
            yield _with_banner("".join(lines))
            lines, has_version, has_results = [], False, False
        has_version |= is_version
        has_results = has_results or _RESULT.search(line) is not None
        lines.append(line)
    yield _with_banner("".join(lines))


def _with_banner(run: str) -> tuple[Banner, str]:
    text = _RESULT.split(run, maxsplit=1)[0]
    starts, version, typed = _STARTING.findall(text), _VERSION.search(text), _typed_options(text)
    server_count = sum(bool(server) for server, *_ in starts)
    counts = [int(some) + int(more or 0) for _, some, more in starts]
    lines = {(int(group), name): line for name, group, line in _PLAN.findall(text)}
    if '"wait_for"' in run and len({group for group, _ in lines}) == 1:
        typed["wait_for"] = ""  # JSON beside the text may show that much, and no figures
    plans: dict[int, list[Job]] = {}
    for (group, name), line in lines.items():
        options = typed | dict(re.findall(r"(\w{1,20})=([^,\s]+)", line))
        plans.setdefault(group, []).append(Job(name=name, options=options))
    banner = Banner(
        plans=plans,
        options=typed,
        job_count=counts[0] if counts and not server_count else 0,
        server_count=server_count,
        version=version[0] if version else None,
    )
    return banner, run


def _typed_options(text: str) -> dict[str, str]:
    commands = list(COMMAND.finditer(text))
    if len(commands) > 1 or not (commands or "[global]" in text):
        return {}
    typed = _PLAN.split(text[commands[0].end() :] if commands else text)[0]
    pairs = set(_OPTION.findall(typed))
    options = dict(pairs) if len(dict(pairs)) == len(pairs) else {}  # jobs may differ
    is_all_there = commands and re.search(r"-(?:rw|readwrite)[= ]", typed)
    if is_all_there and not re.search(r"direct\b|buffered|\.\.\.|…|\$|\.fio\b", typed):
        options["direct"] = "0"
    return options | ({"wait_for": ""} if "wait_for" in text else {})
