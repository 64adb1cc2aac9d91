"""Turns what people paste into tickets back into what each host's tool printed."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from iopath_bench.core.paste.headings import (
    family_of,
    heading_at,
    is_a_node,
    is_numbered,
    is_refusal,
    prompt_in,
    runs_a_tool,
    unreached_host,
)
from iopath_bench.core.paste.leading_names import with_leading_names
from iopath_bench.core.paste.markup import without_markup
from iopath_bench.core.paste.prefixes import Line, is_output, parse_line, without_line_numbers

_SHELL_ERROR = re.compile(r"(?:sudo|ssh|-?(?:/bin/)?(?:ba)?sh): |NVIDIA-SMI has failed")
_CONTINUATION = re.compile(r"\s*(?:Lnk(?:Cap|Sta)|Subsystem|Control|Status):")


class HostText(Struct, frozen=True):
    host: str | None
    """As the paste names it: `trn03`, `trn[01-04]`, `rank 2`, or a pod."""
    text: str

    @property
    def is_of_one_machine(self) -> bool:
        """A prompt says where a command was typed. A script or a loop may show other machines."""
        commands = [line for line in self.text.split("\n") if line.startswith("$ ")]
        return self.host is not None and (not commands or sum(map(runs_a_tool, commands)) > 1)


def split_by_host(text: str) -> list[HostText]:
    """One part for each host, in order of first appearance, and always at least one.

    A host that was asked and gave only an error has a part too. Talk around the output has none.
    Prompts become `$ `, and a command that ran on many hosts opens the text of each.
    """
    printed = without_line_numbers(without_markup(text).removesuffix("\n").split("\n"))
    lines = with_leading_names(list(_with_bug_reports_whole(map(parse_line, printed))))
    parts: dict[str | None, list[str]] = {}
    signs: dict[str, set[str | None]] = defaultdict(set)
    typed: dict[str | None, list[str]] = defaultdict(list)
    for host, line, sign in _attributed(list(_without_captions(lines))):
        parts.setdefault(host, []).append(line)
        signs[sign].add(host)
        if sign == "typed":
            typed[host].append(line)
    answered = {host for host, own in parts.items() if any(map(is_output, own))}
    # A loop also prints the title of a host that it cannot reach.
    families = {family_of(host) for host in signs["titled"] & answered if host}
    silent = {host for host in signs["titled"] if host and family_of(host) in families}
    telling = [typed[host] for host in typed if host in answered]
    asked_alike = {host for host in typed if host and typed[host] in telling}
    wanted = answered | silent | asked_alike | signs["asked"]
    kept = {host: own for host, own in parts.items() if host in wanted}
    kept = kept or {None: [line for own in parts.values() for line in own]}
    ending = "\n" if text.endswith("\n") else ""  # its absence tells of a cut
    return [HostText(host, "\n".join(own) + ending) for host, own in kept.items()]


def _with_bug_reports_whole(lines: Iterable[Line]) -> Iterator[Line]:
    """One quotes files and logs of all kinds, under whatever names its machine has had."""
    is_inside = False
    for line in lines:
        if "NVIDIA bug report log file" in line.text and not (line.label or line.logged_by):
            is_inside = "Start of" in line.text
        yield Line(line.text, is_quoted=True) if is_inside else line


def _without_captions(lines: list[Line]) -> Iterator[Line]:
    """`echo "Card: $(lspci …)"` labels only a first line. A node's name there is a title."""
    prefixes = {
        line.label
        for line, following in zip(lines, [*lines[1:], Line("")], strict=True)
        if line.label and not (_CONTINUATION.match(following.text) and is_output(line.after_label))
    }
    for line in lines:
        if line.label is None or line.label in prefixes:
            yield line
        else:
            yield Line(f"== {line.label} ==" if is_a_node(line.label) else "")
            yield Line(line.after_label)


def _attributed(lines: list[Line]) -> Iterator[tuple[str | None, str, str]]:
    """Each line with its host, and any sign: it was "asked", only "titled", or "typed" at."""
    labels = _host_labels(lines)
    # Syslog lines among other output are that same machine's.
    trusts_syslog = not any(
        is_output(line.text) for line in lines if not line.logged_by and line.label not in labels
    )
    texts = [line.text for line in lines]
    section: str | None = None
    command, given_command, heading_end = "", set[str](), 0
    for at, line in enumerate(lines):
        host, text, sign = section, line.text, ""
        if at < heading_end:
            continue
        if line.label in labels:
            host, text, sign = line.label, line.after_label, "asked"
        elif line.logged_by and trusts_syslog:
            host = line.logged_by
        elif line.is_quoted or not text or text.startswith("\t"):
            pass
        elif unreached := unreached_host(text):
            host, sign = unreached, "asked"
        elif prompt := prompt_in(text):
            host = section = prompt[0] or section
            text = command = f"$ {prompt[1]}"
            given_command, sign = {host or ""}, "typed"
        elif heading := heading_at(texts, at):
            section, length, is_sure = heading
            host, text, heading_end = section, "", at + length
            sign = "asked" if is_sure else "titled"
        else:
            sign = "asked" if runs_a_tool(command) and is_refusal(text) else ""
        if command and host and host not in given_command:
            given_command.add(host)
            yield host, command, ""
        yield host, text, sign


def _host_labels(lines: list[Line]) -> set[str]:
    """The names that stand before output, and their like: a host may have printed only an error."""
    sure = {line.label for line in lines if line.label and is_output(line.after_label)}
    if not sure:
        return set()
    families = {family_of(name) for name in sure}
    is_all_labelled = not any(is_output(line.text) for line in lines)
    return sure | {
        name
        for line in lines
        if (name := line.label)
        and (
            family_of(name) in families
            or (is_all_labelled and (is_numbered(name) or _SHELL_ERROR.match(line.after_label)))
        )
    }
