"""fio's complaints. None is quoted whole: the files and options in them can hold secrets."""

import os
import re

# fio can exit 0 and report no error after any of these.
_RUN_ERROR = re.compile(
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


def run_error_in(messages: str) -> str | None:
    """What spoils a whole run."""
    match = _RUN_ERROR.search(messages)
    if match and match[0] == "^C":
        return "it was interrupted"
    return f'fio said "{match[0]}"' if match else None


def job_error_in(messages: str) -> str | None:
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
