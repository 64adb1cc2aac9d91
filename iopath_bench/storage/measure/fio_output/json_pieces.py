"""What can be made out of fio's JSON once it no longer parses: cut off, snipped or grepped.

Brackets cannot be trusted then, so each figure is placed by the keys that came before it.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from iopath_bench.storage.measure.fio_output.entries import CUT_MARK, ONE_WAY

# A number that ends the text may have lost its last digits.
_TOKEN = re.compile(
    r'"(?P<key>[^"\n]{1,40})" ?: ?(?:(?P<opens>[{\[])|"(?P<text>[^"\n]*)"'
    r"|(?P<number>\d{1,20}(?:\.\d+)?)(?=[,\s}]))"
    rf"|(?P<cut>{CUT_MARK.pattern})"
    rf'|(?P<remark>^(?!.*(?:{CUT_MARK.pattern}))[^"\n]{{0,200}}[A-Za-z]{{2}}[^"\n]{{0,200}}$)',
    re.MULTILINE,
)
_SECTIONS = ("read", "write", "trim", "mixed", "sync")
_FIGURES = ("io_bytes", "io_kbytes", "bw_bytes", "bw", "iops", "runtime", "total_ios")
_TIMES = ("slat_ns", "slat", "clat_ns", "clat", "lat_ns", "lat")
_SAMPLED = ("bw_min", "bw_max", "bw_agg", "bw_mean", "bw_dev")
_SPREAD = ("min", "max", "mean", "stddev", "N", "percentile")
_AFTER_SECTIONS = ("job_runtime", "usr_cpu", "iodepth_level", "latency_us", "latency_ms")
_IN_A_SECTION = (*_FIGURES, *_TIMES, *_SAMPLED)  # in fio's order
SINGLE_KEYS = {"groupid", "job options", *_SECTIONS, *_IN_A_SECTION, *_SPREAD, *_AFTER_SECTIONS}

Fields = dict[str, Any]


@dataclass
class Piece:
    """As much of one document as is there, in its own shape."""

    position: int
    fields: Fields = field(default_factory=lambda: {"jobs": []})


def pieces_in(text: str) -> list[Piece]:
    reader = _Reader()
    for token in _TOKEN.finditer(text) if '"' in text else ():
        reader.read(token)
    return [one for one in reader.pieces if one.fields["jobs"] or "fio version" in one.fields]


class _Reader:
    def __init__(self) -> None:
        self.pieces = [Piece(0)]
        self._job: Fields = {}
        self._options: Fields = {}
        self._way, self._after_cut = "", False
        self._section: Fields = {}
        self._times: Fields = {}

    def read(self, token: re.Match[str]) -> None:
        key, piece = token["key"], self.pieces[-1]
        if key and not (piece.fields["jobs"] or "fio version" in piece.fields):
            piece.position = token.start()
        if token["cut"]:
            self._cut()
        elif token["remark"]:
            if self.pieces[-1].fields["jobs"]:
                self.pieces.append(Piece(token.start()))
            self._begin({})
        elif key == "fio version" and token["text"]:
            self.pieces.append(Piece(token.start(), {key: token["text"], "jobs": []}))
            self._begin({})
        elif key == "jobname":
            self._begin_job({key: token["text"]})
        elif token["opens"]:
            self._open(key)
        elif token["text"] is not None:
            (self._job if key == "hostname" and self._job else self._options)[key] = token["text"]
        else:
            self._number(key, token["number"])

    def _begin(self, job: Fields) -> None:
        self._job, self._options, self._section, self._times = job, {}, {}, {}

    def _begin_job(self, job: Fields) -> None:
        self._begin(job)
        self.pieces[-1].fields["jobs"].append(job)

    def _mode(self) -> str:
        shared = self.pieces[-1].fields.get("global options", {})
        return str((shared | self._job.get("job options", {})).get("rw", ""))

    def _cut(self) -> None:
        """What follows may be another direction's, unless the job has only this one."""
        self._options, self._times, self._after_cut = {}, {}, True
        if self._job:
            self._job["is_cut"] = True
        if ONE_WAY.get(self._mode()) != self._way:
            self._section = {}

    def _seam(self) -> None:
        """A key is out of its place, so lines were cut out before it with no mark."""
        self._section, self._times = {}, {}

    def _open(self, key: str) -> None:
        if key == "percentile":
            if key in self._times:
                self._seam()
            self._times[key] = {}
            return
        self._options, self._times = {}, {}
        if key in _SECTIONS:
            if not self._job or self._job.keys() & _SECTIONS[_SECTIONS.index(key) :]:
                self._begin_job({})
            self._way, self._after_cut = key, False
            self._section = self._job[key] = {}
        elif key in _TIMES and not self._after_cut:
            if self._section.keys() & _IN_A_SECTION[_IN_A_SECTION.index(key) :]:
                self._seam()
            self._times = self._section[key] = {}
        elif key == "global options":
            self._options = self.pieces[-1].fields[key] = {}
        elif key == "job options":
            self._options = {} if key in self._job else self._job.setdefault(key, {})

    def _number(self, key: str, number: str) -> None:
        value = float(number) if "." in number else int(number)
        if key in ("timestamp", "timestamp_ms"):
            self.pieces[-1].fields[key] = value
        elif key in ("groupid", "error") and isinstance(value, int):
            if not self._job or self._job.keys() & {key, *_SECTIONS}:
                self._begin_job({})
            self._job[key] = value
        elif key in ("eta", "elapsed") and self._job:
            self._job.setdefault(key, value)
        elif key in _AFTER_SECTIONS and self._job:
            self._job.setdefault(key, value)
            self._section, self._times = {}, {}
        elif key in _FIGURES or key in _SAMPLED:
            self._figure(key, value)
        elif key in _SPREAD[:-1]:
            if self._times.keys() & _SPREAD[_SPREAD.index(key) :]:
                self._seam()
            self._times[key] = value
        elif key[0].isdigit() and "." in key:
            self._times.setdefault("percentile", {}).setdefault(key, value)

    def _figure(self, key: str, value: float) -> None:
        """The first figures come in any order, as people retype them, but never after the rest."""
        later = _IN_A_SECTION[max(_IN_A_SECTION.index(key), len(_FIGURES)) :]
        self._times = {}
        if self._section.keys() & {key, *later}:
            self._seam()
        elif value or not self._after_cut:
            self._section[key] = value
