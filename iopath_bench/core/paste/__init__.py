"""Turns what people paste into tickets back into what each host's tool printed.

A line's host is named before it (`labels.py`) or above it (`headings.py`). Many words look like
such names, so a name counts only where a line that a known tool prints goes with it.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from msgspec import Struct

from iopath_bench.core.paste.headings import heading_at, prompt_in, unreached_host
from iopath_bench.core.paste.labels import Line, labelled_lines
from iopath_bench.core.paste.markup import without_markup
from iopath_bench.core.paste.vocabulary import TOOL, family_of, is_output

# On one machine, unlike a script, a loop or `cat`.
_RUNS_A_TOOL = re.compile(rf"\$ (?:(?:ssh|srun|kubectl) .*|sudo )?\b{TOOL}")
_NEVER_STARTED = re.compile(
    r"not found|Permission denied|password is required|^ssh: |NVIDIA-SMI has failed"
)


class HostText(Struct, frozen=True):
    host: str | None
    """As the paste names it: `trn03`, `trn[01-04]`, `rank 2`, or a pod."""
    text: str

    @property
    def is_of_one_machine(self) -> bool:
        """A prompt says where a command was typed. A script or a loop may show other machines."""
        runs = [bool(_RUNS_A_TOOL.match(one)) for one in re.findall(r"\n(\$ .*)", f"\n{self.text}")]
        return self.host is not None and (not runs or sum(runs) > 1)


@dataclass
class _Part:
    lines: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    """Those typed at this host's own prompt."""
    was_asked: bool = False
    has_a_title: bool = False


def split_by_host(text: str) -> list[HostText]:
    """One part for each host, in order of first appearance, and always at least one.

    A host that was asked and gave only an error has a part too. Talk around the output has none.
    Prompts become `$ `, and a command that ran on many hosts opens the text of each.
    """
    parts = _parts(labelled_lines(without_markup(text).removesuffix("\n").split("\n")))
    answered = {host: part for host, part in parts.items() if any(map(is_output, part.lines))}
    # A host is silent if it has a title or the commands of one that answered.
    families = {family_of(host) for host, part in answered.items() if host and part.has_a_title}
    telling = [part.commands for part in answered.values() if part.commands]
    kept = {}
    for host, part in parts.items():
        is_titled_alike = part.has_a_title and family_of(host or "") in families
        is_silent = host and (is_titled_alike or part.commands in telling)
        if host in answered or part.was_asked or is_silent:
            kept[host] = part.lines
    kept = kept or {None: [line for part in parts.values() for line in part.lines]}
    ending = "\n" if text.endswith("\n") else ""  # its absence tells of a cut
    return [HostText(host, "\n".join(lines) + ending) for host, lines in kept.items()]


def _parts(lines: list[Line]) -> dict[str | None, _Part]:
    parts: dict[str | None, _Part] = defaultdict(_Part)
    texts = [line.text for line in lines]
    section: str | None = None
    command, given_command, heading_end = "", set[str | None](), 0
    for at, line in enumerate(lines):
        host, text = line.label or line.logged_by or section, line.text
        if at < heading_end:
            continue
        if line.label:
            parts[host].was_asked = True
        elif line.logged_by or line.is_quoted or not text or text.startswith("\t"):
            pass
        elif unreached := unreached_host(text):
            parts[host := unreached].was_asked = True
        elif prompt := prompt_in(text):
            host = section = prompt[0] or section
            text = command = f"$ {prompt[1]}"
            parts[host].commands.append(command)
            given_command = {host}
        elif heading := heading_at(texts, at):
            host = section = heading.host
            text, heading_end = "", at + heading.line_count
            parts[host].was_asked |= heading.is_sure
            parts[host].has_a_title |= not heading.is_sure
        elif _RUNS_A_TOOL.match(command) and _NEVER_STARTED.search(text):
            parts[host].was_asked = True
        if command and host and host not in given_command:
            given_command.add(host)
            parts[host].lines.append(command)
        parts[host].lines.append(text)
    return parts
