import pytest
from msgspec.structs import replace

from iopath_bench.bench.judge.serving import serving_findings
from iopath_bench.bench.judge.serving_figures import with_figures
from iopath_bench.bench.measure.llm.load import p90_by_time
from iopath_bench.bench.record.llm import Client, LlmCase, Request
from iopath_bench.bench.report.llm import headline
from iopath_bench.core.findings import overall_status
from iopath_bench.core.profiles import load_profile

SETTINGS = load_profile().bench.llm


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
    cases = with_figures(loads, settings := replace(SETTINGS, **changes))
    return cases, overall_status(serving_findings(cases, settings))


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
