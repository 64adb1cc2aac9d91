from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from iopath_bench import compare
from iopath_bench.bench import kind
from iopath_bench.bench.kinds import llm
from iopath_bench.bench.kinds.llm.report import headline
from iopath_bench.bench.measure.llm.load import p90_by_time
from iopath_bench.bench.record.llm import Client, LlmCase, Request
from iopath_bench.core.findings import overall_status
from iopath_bench.core.profiles import load_profile
from tests.support.records import record

SETTINGS = load_profile().bench


def load(
    concurrency=1, *, count=20, duration_s=10, busy=0.1, lag_s=0.001, late_s=2, tokens=10, end_s=1.1
):
    times = {"first_token_s": end_s / 5.5, "last_token_s": end_s, "end_s": end_s}
    request = Request(start_s=0, chunks=10, arrivals=10, output_tokens=tokens, **times)
    return LlmCase(
        model="m",
        base_url="http://host",
        concurrency=concurrency,
        rate_per_s=None,
        asked_input_tokens=10,
        asked_output_tokens=10,
        attempts=1,
        requests=(request,) * count,
        duration_s=duration_s,
        client=Client(cpu_fraction=busy, loop_lag_s=lag_s, late_s=late_s),
    )


def judged(*loads, **changes):
    cases, findings = kind.judged(loads, replace(SETTINGS, llm=replace(SETTINGS.llm, **changes)))
    return cases, overall_status(findings)


@pytest.mark.parametrize(
    ("client", "expected"),
    [
        ({"busy": 0.5, "lag_s": 0.008}, "pass"),
        ({"busy": 0.9, "late_s": 0.3}, "unknown"),
        ({"lag_s": 0.08}, "unknown"),
        ({"lag_s": 0.08, "end_s": 11}, "pass"),
        ({"busy": 0.9, "duration_s": 0.8, "late_s": 0.05}, "warn"),
        ({"busy": 0.95, "duration_s": 0.8, "late_s": 0.7}, "unknown"),
        # A quick server, on cores that other processes use too.
        ({"lag_s": 0.028, "end_s": 0.2}, "warn"),
        ({"lag_s": 0.08, "end_s": 0.1, "duration_s": 1, "late_s": 0.4}, "warn"),
        ({"lag_s": 0.028, "end_s": 0.036}, "unknown"),
    ],
)
def test_a_busy_client_gives_no_verdict_on_the_server(client, expected):
    cases, status = judged(load(**client))
    assert status == expected
    assert ("speed is unknown" in headline(cases)) == (expected == "unknown")


@pytest.mark.parametrize(
    ("lags_s", "expected"),
    [([0.001] * 200 + [3], 3), ([0.001] * 2000 + [1], 0.001), ([0.4] * 5, 0.4), ([], None)],
)
def test_a_stall_of_the_client_counts_by_its_length(lags_s, expected):
    assert p90_by_time(lags_s) == expected


@pytest.mark.parametrize(
    ("last", "knees"),
    [({}, [2]), ({"tokens": None}, [2]), ({"busy": 0.9}, [])],
)
def test_the_clients_own_limit_is_not_the_servers_knee(last, knees):
    cases, _ = judged(load(1), load(2, count=40), load(4, count=41, **last))
    assert [case.concurrency for case in cases if case.is_knee] == knees


@pytest.mark.parametrize(
    ("tokens", "limits", "good_per_s", "expected"),
    [
        (10, {"tpot": 0.2}, 2, "pass"),
        (10, {"tpot": 0.05}, 0, "pass"),
        (None, {"tpot": 0.05}, None, "unknown"),
        (None, {"ttft": 1}, 2, "warn"),
    ],
)
def test_a_pace_that_was_not_measured_meets_no_limit(tokens, limits, good_per_s, expected):
    [case], status = judged(load(tokens=tokens), goodput_s=limits)
    assert (case.good_requests_per_s, status) == (good_per_s, expected)


def test_a_slower_server_is_a_regression():
    old, new = (judged(load(count=40, duration_s=s, end_s=s / 10))[0] for s in (10, 50))
    assert compare(*(record("bench", benchmarks=one) for one in (old, new))).status == "fail"


@pytest.mark.parametrize(
    ("busy", "expected"), [(lambda _: 0.1, [1, 2, 4, 8]), (lambda n: 0.4 * n, [1, 2])]
)
def test_a_sweep_stops_past_the_knee_or_at_the_clients_limit(busy, expected):
    """The server has four slots."""
    done, settings = [], replace(SETTINGS, llm=replace(SETTINGS.llm, sweep=True))
    runner = SimpleNamespace(settings=settings, cases_of=lambda _: judged(*done)[0])
    for concurrency, _, _ in llm._loads(runner):
        done.append(load(concurrency, count=10 * min(concurrency, 4), busy=busy(concurrency)))
    assert [case.concurrency for case in done] == expected
