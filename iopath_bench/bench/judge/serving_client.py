"""Whether iopath's own client, and not the server, set the figures of a load."""

from statistics import fmean

from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.core import units

_BUSY_FRACTION = 0.6
_MIN_CPU_S = 1  # in less, opening the connections alone can keep a client busy
_MIN_BACKLOG_S = 0.5  # unless it was also this late in all: then it had fallen behind
_MIN_LATE_S = 1  # in less, it may be one hiccup of the machine
_NOTICEABLE_LAG_S = 0.005
_SCHEDULER_LAG_S = 0.05  # on shared cores, even an idle process waits out a few time slices
_TTFT_FRACTION = 0.05
_REQUEST_FRACTION = 0.5


def client_limit(case: LlmCase) -> str | None:
    """Why the server's speed is unknown, if it is."""
    client, duration_s = case.client, case.duration_s
    if not (client and duration_s and case.end_to_end_s):
        return None
    cpu_s, late_s = client.cpu_fraction * duration_s, client.late_s or 0
    if (reason := _busy(case)) and (cpu_s >= _MIN_CPU_S or late_s >= _MIN_BACKLOG_S):
        return reason
    if late_s < _MIN_LATE_S:
        return None
    return _late(case, min(_SCHEDULER_LAG_S, _REQUEST_FRACTION * case.end_to_end_s.p50))


def client_strain(case: LlmCase) -> str | None:
    """Why the times may be somewhat long, though the client was not shown to be the limit."""
    return _busy(case) or _late(case, _NOTICEABLE_LAG_S)


def _busy(case: LlmCase) -> str | None:
    used = case.client.cpu_fraction if case.client else 0
    return f"it used {units.percent(used)} of its core" if used >= _BUSY_FRACTION else None


def _late(case: LlmCase, allowed_s: float) -> str | None:
    if case.client is None or case.first_token_s is None:
        return None
    lag_s = max(case.client.loop_lag_s or 0, fmean(request.lag_s for request in case.requests))
    is_late = lag_s > max(allowed_s, _TTFT_FRACTION * case.first_token_s.p50)
    return f"it ran {units.duration(lag_s)} late" if is_late else None
