"""The lines that say whose output follows: headings and shell prompts."""

import re
from typing import NamedTuple

from iopath_bench.core.paste.vocabulary import HOST, TOOL, is_a_node, is_numbered, is_output

_RULE = re.compile(r" *-{8,} *")
_HOST_LIST = re.compile(rf" *({HOST}(?:[\[\],][\w.,\[\]-]*)?)(?: \(\d+\))? *")
_FROM_A_TOOL = re.compile(
    rf" *(?:({HOST}) \| [A-Z]+!?(?: \| rc=-?\d+)? (?:>>|=>)"  # ansible
    rf"|(?:ok|changed|fatal): \[({HOST})\](?:: \w+!)? =>"  # ansible-playbook
    rf"|\[\d+\] [\d:]{{8}} \[(?:SUCCESS|FAILURE)\] (?:\w+@)?({HOST}))"  # parallel-ssh
)
_FROM_A_LOOP = re.compile(
    rf" *(?:[=#*-]{{2,}}>?|#) *(?i:(?:host|hostname|node):? )?(?:(?<=> )(?:[\w.-]*/)+)?({HOST}?)"
    r"(?:\.txt|\.log|\.out)?:? *(?:<?[=#*-]{2,})? *"
)
_BARE = re.compile(rf"(?i:(?:host|hostname|node|on):? )?({HOST}):? *")
_BRACKETED = re.compile(rf" *[\[(]({HOST})[\])]:? *")
_JOB_OPTION = re.compile(r"\s*(?:[;#]|[a-z_]+\s*(?:=|$))")
_LINES_TO_A_RUN = 200
_SAYS_HOST = re.compile(r"\W*(?:host|hostname|node): \w", re.IGNORECASE)
_PROMPT = re.compile(
    rf" *(?:\([\w.-]+\) ?)?(?:\[[\w.-]+@({HOST})[ :][^\]\n]*\] ?"
    rf"|[\w.-]+@({HOST})(?:[: ][^$#%\n]*)?)"
    r"[$#%](?: |$)| *\$ | *\+ (?=ssh )"  # the last, from `set -x`
    rf"| *({HOST})(?::[~/]\S* ?)?[$#] (?=(?:sudo )?{TOOL})"
)
_RUNS_ELSEWHERE = re.compile(
    r"(?:ssh(?: -[iloFJp] ?\S+| -\w+)* (?:[\w.-]+@)?"
    r"|srun(?: -\S+)*? (?:-w ?|--nodelist=)"
    rf"|kubectl(?: -n \S+)? exec(?: -[nc] \S+| -\w+)* (?:pod/)?)({HOST}) "
)
_UNREACHED = re.compile(
    rf"(?:pdsh@{HOST}:|clush:|srun: error:|ssh: (?:connect to host|Could not resolve hostname))"
    rf" ({HOST}(?:\[[\d,-]+\])?)[: ]"
)


class Heading(NamedTuple):
    host: str
    line_count: int = 1
    is_sure: bool = False
    """It could be no other kind of title."""


def prompt_in(line: str) -> tuple[str | None, str] | None:
    """The host that runs the command, and the command."""
    prompt = _PROMPT.match(line)
    if prompt is None:
        return None
    command = line[prompt.end() :]
    remote = _RUNS_ELSEWHERE.match(command)
    return remote[1] if remote else prompt[1] or prompt[2] or prompt[3], command


def unreached_host(line: str) -> str | None:
    complaint = _UNREACHED.match(line)
    return complaint[1] if complaint else None


def heading_at(lines: list[str], at: int) -> Heading | None:
    line = lines[at]
    if tool := _FROM_A_TOOL.match(line):
        return Heading(tool[1] or tool[2] or tool[3], is_sure=True)
    if _RULE.fullmatch(line):  # dshbak and clush -b
        step = 1 if "".join(lines[at + 1 : at + 2]) else 2  # a paste may be double-spaced
        name, rule = [*lines[at + step : at + 3 * step : step], "", ""][:2]
        hosts = _HOST_LIST.fullmatch(name) if rule == line else None
        return hosts and Heading(hosts[1], 2 * step + 1, is_numbered(hosts[1]) or "[" in name)
    title = _FROM_A_LOOP.fullmatch(line) or _BARE.fullmatch(line) or _BRACKETED.fullmatch(line)
    if not title or not (is_a_node(title[1]) or _SAYS_HOST.match(line)):
        return None
    following = next((one for one in lines[at + 1 : at + 4] if one.strip()), "")
    if is_output(line) or (title.re is _BARE and not is_output(following)):
        return None
    if title.re is _BRACKETED and _is_a_job(title[1], lines[at + 1 : at + _LINES_TO_A_RUN]):
        return None
    return Heading(title[1])


def _is_a_job(name: str, below: list[str]) -> bool:
    """A section of fio's job file has options, or is named again when the file is run."""
    following = next((line for line in below if line.strip()), "")
    return bool(_JOB_OPTION.match(following)) or any(f"{name}: (g" in line for line in below)
