"""Undoes what terminals, web pages, ticket systems and JSON logs do to a tool's output."""

import html
import json
import quopri
import re

_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-9;?]{0,16}[A-Za-z]|\]0;[\w.-]+@[^\a\n]{0,256}\a|\(B)")
_FENCE = re.compile(
    r"```(?:[\w-]{1,20}$)?`*|~~~+[\w-]{0,20}$|\{(?:code|noformat|quote)(?::[^}\n]{0,80})?\}"
    r"|\[/?(?:code|quote)(?:=[^\]\n]{0,80})?\]",
    re.MULTILINE | re.IGNORECASE,
)
# Tags by name, since lspci prints `<access denied>` and nvidia-smi can print XML.
_HTML_BREAK = re.compile(r"<(?:br ?/?|/(?:p|div|li|pre|summary))>\n?", re.IGNORECASE)
_HTML_TAG = re.compile(
    r"</?(?:pre|code|tt|p|div|span|b|i|em|strong|font|li|blockquote|details|summary)"
    r"(?: [^<>\n]{0,300})?>",
    re.IGNORECASE,
)
_HTML_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|nbsp|#\d{1,5}|#x[0-9a-fA-F]{1,4});")
_EMPHASIS = re.compile(r"(\*\*|`)([^\s*`][^*`\n]{0,400})\1")
_MARKDOWN_ESCAPE = re.compile(r"\\([\[\]_*#<>|])")
_ANSIBLE_RESULT = re.compile(
    r"\n(?:(?:ok|changed|fatal|failed): \[([\w.-]+)[^\]\n]*\](?:: \w+!)?|([\w.-]+) \| [A-Z]+!?)"
    r" => (?:\(item=.{0,200}?\) => )?(?=\{)"
)
_DOCKER_LOG_LINE = re.compile(r'\{"log":("(?:[^"\\\n]|\\.)*+"),"stream":.*\n?')
_SOFT_BREAK = re.compile(r"=(?<=[^\n]{70}=)\n")
_PLAIN_EQUALS_SIGN = re.compile(r"=(?![0-9A-F]{2}|\n)")


def without_markup(text: str) -> str:
    if not _PLAIN_EQUALS_SIGN.search(text) and _SOFT_BREAK.search(text):  # a mail's source
        text = quopri.decodestring(text.encode(errors="replace")).decode(errors="replace")
    text = _DOCKER_LOG_LINE.sub(lambda line: _output_in(_json_at(line[1], 0)[0]), text)
    text = _with_ansible_results_unpacked(_TERMINAL_CODES.sub("", text))
    is_html = "</" in text or "<pre" in text  # a fio client puts `<NAME> ` before servers' lines
    text = _HTML_BREAK.sub("\n", text)
    text = _HTML_TAG.sub("", text) if is_html else text
    text = _HTML_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    # Slow patterns, for marks that are quick to rule out.
    if any(mark in text for mark in ("```", "~~~", "{code", "{noformat", "{quote", "[/")):
        text = _FENCE.sub("", text)
    if "`" in text or "**" in text:
        text = _EMPHASIS.sub(r"\2", text)
    if "\\\\" not in text:  # a doubled backslash is JSON's, which must stay whole
        text = _MARKDOWN_ESCAPE.sub(r"\1", text)
    return text.replace("\xa0", " ").replace("\u200b", "")


def _with_ansible_results_unpacked(text: str) -> str:
    """A playbook prints each host's output as JSON; an ad hoc command, under a heading."""
    text, parts, done = f"\n{text}", [], 0
    for result in _ANSIBLE_RESULT.finditer(text):
        if result.start() >= done:
            value, end = _json_at(text, result.end())
            heading = f"\n{result[1] or result[2]} | SUCCESS | rc=0 >>\n"
            parts += [text[done : result.start()], heading, _output_in(value)]
            done = end
    return "".join([*parts, text[done:]])[1:]


def _json_at(text: str, start: int) -> tuple[object, int]:
    try:
        return json.JSONDecoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        return None, start


def _output_in(value: object) -> str:
    """Ansible gives it twice, as `stdout` and `stdout_lines`."""
    if isinstance(value, dict):
        value = value.get("stdout") or value.get("stdout_lines") or list(value.values())
    if isinstance(value, list):
        return "\n".join(map(_output_in, value))
    return value if isinstance(value, str) else ""
