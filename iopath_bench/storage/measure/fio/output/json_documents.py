"""Finds fio's JSON documents in a text, and salvages those that were cut, snipped or grepped.

Brackets cannot be trusted in those. But fio prints its keys in a fixed order, so each figure is
placed by the keys before it, and a key that is out of order shows where lines were cut out.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from iopath_bench.storage.measure.fio.output.sections import CUT_MARK, Job, split

Fields = dict[str, Any]

_START = re.compile(r'\{\s*"(?:fio version|client_stats|disk_util|global options|jobs)"\s*:')
_NOT_A_NUMBER = re.compile(r'(?<=" : )-?(?:nan|inf)\b')
# A number that ends the text may have lost its last digits.
_TOKEN = re.compile(
    r'"(?P<key>[^"\n]{1,40})" ?: ?(?:[{\[]|"(?P<text>[^"\n]*)"'
    r"|(?P<number>\d{1,20}(?:\.\d+)?)(?=[,\s}]))"
    rf"|(?P<cut>{CUT_MARK.pattern})"
    rf'|^(?!.*(?:{CUT_MARK.pattern}))[^"\n]{{0,200}}[A-Za-z]{{2}}[^"\n]{{0,200}}$',
    re.MULTILINE,
)
_CUT, _REMARK = "<cut>", "<remark>"
_SECTIONS = ("read", "write", "trim", "mixed", "sync")
_JOB = ("jobname", "groupid", "error", *_SECTIONS)
_RUN = ("fio version", "timestamp", "timestamp_ms", "global options")
_NUMBERS = ("groupid", "error", "eta", "elapsed", "job_runtime", "usr_cpu", *_RUN[1:3])
_FIGURES = ("io_bytes", "io_kbytes", "bw_bytes", "bw", "iops", "runtime", "total_ios")
_TIMES = ("slat_ns", "slat", "clat_ns", "clat", "lat_ns", "lat")
_SAMPLED = ("bw_min", "bw_max", "bw_agg", "bw_mean", "bw_dev")
_SPREAD = ("min", "max", "mean", "stddev", "N", "percentile")
_HISTOGRAMS = (
    *("iodepth_level", "iodepth_submit", "iodepth_complete"),
    *("latency_ns", "latency_us", "latency_ms"),
)
_HISTOGRAM_SIZES = ([0] * 6, [7, 0, 0, 0, 10, 12], [7, 0, 0, 10, 10, 12], [7, 7, 7, 10, 10, 12])
_MAY_REPEAT = re.compile(r"0\.00?0*|global options|hostname|port")


class _Token(NamedTuple):
    key: str
    value: str | float | None
    """`None` where a bracket opens."""
    position: int


def documents_in(text: str) -> Iterator[tuple[int, Fields, bool]]:
    """Each one's position and fields, and whether it parses."""
    text, done = _NOT_A_NUMBER.sub("null", text), 0
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_unspliced)  # a name can hold a tab
    for start in (match.start() for match in _START.finditer(text)):
        try:
            fields, end = decoder.raw_decode(text, start) if start >= done else ({}, done)
        except (ValueError, RecursionError):
            continue
        if "fio version" in fields:
            yield from _salvaged(text, done, start)
            yield start, fields, True
            done = end
    yield from _salvaged(text, done, len(text))


def _unspliced(pairs: list[tuple[str, Any]]) -> Fields:
    """What parses only by luck after a cut is refused here, and so is salvaged."""
    fields = dict(pairs)
    sizes = [len(one) if isinstance(one := fields.get(key), dict) else 0 for key in _HISTOGRAMS]
    if sizes not in _HISTOGRAM_SIZES:
        raise ValueError("a job's histograms are not whole")
    if len(fields) < len(pairs):  # options can repeat, and their values are strings
        keys = [k for k, v in pairs if not (isinstance(v, str) or _MAY_REPEAT.fullmatch(k))]
        if len(set(keys)) < len(keys):
            raise ValueError("a later key would replace the first")
    return fields


def _salvaged(text: str, begin: int, end: int) -> Iterator[tuple[int, Fields, bool]]:
    matches = _TOKEN.finditer(text, begin, end) if '"' in text[begin:end] else ()
    for tokens in split(map(_token, matches), _begins_a_document):
        document: Fields = {"jobs": []}
        for head, *body in split(tokens, _begins_a_part):
            _add(document, head, body)
        if document["jobs"] or "fio version" in document:
            position = next(one.position for one in tokens if one.key not in (_CUT, _REMARK))
            yield position, document, False


def _token(match: re.Match[str]) -> _Token:
    key, number = match["key"] or (_CUT if match["cut"] else _REMARK), match["number"]
    value = (float(number) if "." in number else int(number)) if number else match["text"]
    return _Token(key, value, match.start())


def _begins_a_document(token: _Token, earlier: list[_Token]) -> bool:
    """One of fio's own notes can stand inside a document, but only before its jobs."""
    is_a_new_remark = token.key == _REMARK != earlier[-1].key
    return token.key == "fio version" or (is_a_new_remark and any(t.key in _JOB for t in earlier))


def _begins_a_part(token: _Token, _: object) -> bool:
    """Options can have the names of other keys, but their values are strings."""
    if token.value is None:
        return token.key in (*_SECTIONS, "global options", "job options", _REMARK)
    return token.key in (("jobname", "hostname") if isinstance(token.value, str) else _NUMBERS)


def _add(document: Fields, head: _Token, body: list[_Token]) -> None:
    jobs, key = document["jobs"], head.key
    if key in _JOB and (not jobs or _is_out_of_order(key, jobs[-1], _JOB)):
        jobs.append({})
    fields = document if key in _RUN else jobs[-1] if jobs else {}
    if key in _SECTIONS:
        job = Job(options=document.get("global options", {}) | fields.get("job options", {}))
        fields[key] = _section(_after_cuts(body) if job.only_way == key else body)
    elif key.endswith(" options"):
        own = takewhile(lambda token: isinstance(token.value, str), body)
        fields.setdefault(key, {token.key: token.value for token in own})
    else:
        fields.setdefault(key, head.value)
    if jobs and any(token.key == _CUT for token in body):
        jobs[-1]["is_cut"] = True


def _after_cuts(tokens: list[_Token]) -> list[_Token]:
    """Of a job's only direction, a rate can follow a cut: those of the others are 0."""
    before = list(takewhile(lambda token: token.key != _CUT, tokens))
    return before + [one for one in tokens[len(before) :] if one.key in _FIGURES and one.value]


def _section(tokens: list[_Token]) -> Fields:
    """Up to the first cut, marked or not: what follows may be another direction's."""
    fields: Fields = {}
    times: Fields = {}
    for key, value, _ in takewhile(lambda token: token.key != _CUT, tokens):
        if key in (*_FIGURES, *_TIMES, *_SAMPLED) and not isinstance(value, str):
            # The first figures come in any order, as people retype them.
            later = (key, *_TIMES, *_SAMPLED) if key in _FIGURES else (*_TIMES, *_SAMPLED)
            if _is_out_of_order(key, fields, later):
                break
            times = {}
            fields[key] = times if key in _TIMES else value
        elif key in _SPREAD:
            if _is_out_of_order(key, times, _SPREAD):
                break
            times[key] = {} if key == "percentile" else value
        elif value is None:
            times = {}
        elif key[0].isdigit() and "." in key:
            times.setdefault("percentile", {}).setdefault(key, value)
    return fields


def _is_out_of_order(key: str, seen: Fields, order: Sequence[str]) -> bool:
    return not seen.keys().isdisjoint(order[order.index(key) :])
