"""fio's complaints. None is quoted whole: the files and options in them can hold secrets."""

import os
import re
from dataclasses import replace
from itertools import pairwise

from iopath_bench.storage.measure.fio_output.entries import UNNAMED, Entry, FioRun

# fio can exit 0 and report no error after any of these.
_TROUBLE = re.compile(
    r"terminating on signal \d+|(?<=fio: )pid=\d+, got signal=\d+|hasn't exited in \d+ seconds"
    r"|verify: bad \w{1,20}|verify failed|\^C(?=bs: \d|Jobs: \d)"
)
_JOB_ERROR = re.compile(
    r"fio: (?:pid=\d+, err=(\d{1,6})/"
    r"|io_u error on file .{1,4096}?: ([A-Z][\w /]{1,60}): \w+ offset"
    r"|(end_fsync failed|blocksize (?:is )?too large|io_u error))"
)
_REFUSAL = re.compile(r"fio: (?:engine [\w-]{1,40} not loadable|failed parsing \w{1,40})")
_COMPLAINT = re.compile(r"^fio: [A-Za-z_ ]{1,80}(?=[ ,]|$)|fio: command not found", re.MULTILINE)
_SECRET_IN_A_NAME = re.compile(
    r"(?<=//).*@|[^\s/]*:(?!//).*@|\?.*|(?:pass|secret|token|key)\w*[=:].*", re.IGNORECASE
)
_MAX_NAME_LENGTH = 200


def trouble_in(messages: str) -> str | None:
    """What spoils a whole run."""
    match = _TROUBLE.search(messages)
    if match and match[0] == "^C":
        return "it was interrupted"
    return f'fio said "{match[0]}"' if match else None


def with_complaints(runs: list[FioRun], text: str) -> list[FioRun]:
    """A message stands before the figures that it concerns; in a merged log, also after them."""
    runs = [run for run in runs if run.entries]
    if not runs and (trouble_in(text) or _job_error_in(text)):
        runs = [FioRun(entries=[Entry(name=UNNAMED, group=0)])]
    ends = [run.position for run in runs[:-1]]
    texts = (text[begin:end] for begin, end in pairwise([0, *ends, len(text)]))
    return [
        _with_job_error(replace(run, trouble=trouble_in(own) or run.trouble), _job_error_in(own))
        for run, own in zip(runs, texts, strict=False)
    ]


def _with_job_error(run: FioRun, error: str | None) -> FioRun:
    """It counts where the job's own error code was left out."""
    if error is None or run.is_whole or any(entry.error for entry in run.entries):
        return run
    suspects = [entry for entry in run.entries if not entry.active] or run.entries
    entries = [replace(one, error=error) if one in suspects else one for one in run.entries]
    return replace(run, entries=entries)


def _job_error_in(messages: str) -> str | None:
    """What spoils one job, which the message does not name."""
    match = _JOB_ERROR.search(messages)
    if match is None:
        return None
    return error_text(int(match[1])) if match[1] else match[2] or f'fio said "{match[3]}"'


def refusal_in(messages: str) -> str | None:
    """Why a run never began."""
    match = _REFUSAL.search(messages)
    return match[0] if match else None


def complaint_in(messages: str) -> str | None:
    """The opening words of any message, up to the first path or value."""
    match = _REFUSAL.search(messages) or _COMPLAINT.search(messages)
    return match[0] if match else None


def error_text(code: int) -> str | None:
    if code == 0:
        return None
    return os.strerror(code) if 0 < code < 256 else f"error {code}"


def public_name(job_name: str) -> str:
    """A job is often named after its file or URL."""
    return _SECRET_IN_A_NAME.sub("", job_name[: 10 * _MAX_NAME_LENGTH])[:_MAX_NAME_LENGTH]
