"""Against a real llama-server, and against a mock with set delays and faults."""

import json
import re
import signal
import threading
import time

import pytest

from benchmarks.rigs.running import wait_until
from benchmarks.rigs.servers import chat_server, fetch, free_port, program, running
from iopath_bench import InputError, Listener, bench_llm
from iopath_bench.bench.kinds.llm.report import headline
from iopath_bench.bench.measure.llm.answer import Answer
from iopath_bench.core.profiles import load_profile


@pytest.fixture(autouse=True)
def no_outside_server(monkeypatch):
    for name in ("OPENAI_API_BASE", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def address():
    with chat_server() as address:
        yield address


@pytest.fixture
def load(address):
    """The first argument is what the mock is to do."""

    def run(mock, **options):
        options = {"output_tokens": 6, "requests": 8} | options
        options |= {} if options.keys() & {"rate", "sweep", "concurrency"} else {"concurrency": 2}
        return bench_llm(address, sampling=mock, **options)

    return run


def ids(record):
    return {one.id for one in record.findings} - {"llm.measured", "llm.client-limited"}


def test_no_time_is_shorter_than_the_servers_set_delays(load):
    [case] = load({"first_s": 0.2, "token_s": 0.02}, requests=2, output_tokens=11).benchmarks
    assert all(one.first_token_s >= 0.2 and one.last_token_s >= 0.4 for one in case.requests)
    assert (case.model, case.input_tokens.mean) == ("org/mock-0.5b", 550)


def test_no_request_waits_for_a_connection_of_the_clients(load):
    """The mock answers none of them until all have come."""
    [case] = load({"together": 256}, concurrency=256, requests=256, stall_timeout_s=30).benchmarks
    assert case.completed_count == 256


@pytest.mark.parametrize("quirk", ["no-done", "reasoning", "strict"])
def test_a_servers_quirk_is_no_failure(load, quirk):
    record = load({"quirk": quirk})
    [case] = record.benchmarks
    assert (case.completed_count, case.output_tokens.mean, ids(record)) == (8, 6, set())
    assert case.forces_length == (quirk != "strict")


def test_tokens_are_counted_by_the_server_and_not_by_chunks(load):
    [case] = load({"tokens_each": 3}).benchmarks
    assert (case.output_tokens.mean, case.requests[0].chunks) == (6, 2)
    assert load({}, output_tokens=1).benchmarks[0].output_token_s is None


def test_without_the_servers_count_chunks_are_not_called_tokens(load, tmp_path):
    record = load({"tokens_each": 3, "quirk": "no-usage"}, results_dir=tmp_path)
    [case] = record.benchmarks
    assert (case.token_source, ids(record)) == ("chunks", {"llm.no-usage"})
    assert (case.output_tokens_per_s, case.output_tokens, case.output_token_s) == (None, None, None)
    assert case.output_chunks_per_s == pytest.approx(8 * 2 / case.duration_s)
    assert " chunks/s, with a time to first token" in headline(record.benchmarks)
    summary = json.loads(next(tmp_path.glob("*_summary.json")).read_text())
    assert summary["results_mean_output_throughput_token_per_s"] is None
    assert summary["results_number_output_tokens_mean"] is None


def test_a_model_that_refuses_max_tokens_is_given_max_completion_tokens(load):
    """OpenAI's reasoning models answer HTTP 400, in the words of chat_mock.NO_MAX_TOKENS."""
    record = load({"quirk": "openai"})
    [case] = record.benchmarks
    assert (case.completed_count, case.output_tokens.mean, ids(record)) == (8, 6, set())


def test_trailing_tokens_without_text_are_timed(load):
    [case] = load({"token_s": 0.02, "tokens_with_text": 2}, output_tokens=16, requests=1).benchmarks
    assert case.requests[0].last_token_s >= 0.3


@pytest.mark.parametrize("key", ["0", "mock", "b"])
def test_a_dummy_key_leaves_the_models_name_and_the_errors_whole(load, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    [case] = load({"quirk": "401"}).benchmarks
    assert case.model == "org/mock-0.5b"
    assert case.failures[0].example == "HTTP 401: Bearer [redacted] is no key"


def test_repeated_prompts_are_pointed_out_where_the_server_hides_its_cache(load):
    """vLLM and SGLang need a flag to report it: github.com/gpustack/gpustack/issues/5189."""
    record = load({}, seed=1)
    assert (record.benchmarks[0].cached_fraction, ids(record)) == (
        None,
        {"llm.prefix-cache-unknown"},
    )
    assert "--enable-prompt-tokens-details" in "".join(one.fix or "" for one in record.findings)


def test_the_verdict_says_which_loop_it_was(load):
    assert "(closed loop, 2 at once: it hides the queueing" in headline(load({}).benchmarks)
    assert "(open loop, 500/s)" in headline(load({}, rate=500).benchmarks)


@pytest.mark.parametrize(
    ("quirk", "kind"),
    [
        ("429", "rate-limited"),
        ("cut", "cut"),
        ("error", "server-error"),
        ("garbage", "malformed"),
    ],
)
def test_a_failure_is_counted_and_never_timed(load, quirk, kind):
    record = load({"quirk": quirk, "every": 2}, concurrency=8)
    [case] = record.benchmarks
    assert [(one.kind, one.count) for one in case.failures] == [(kind, 4)]
    assert case.output_tokens_per_s == pytest.approx(4 * 6 / case.duration_s)
    assert {one.first_token_s for one in case.requests if one.failure} == {None}
    assert (record.status, ids(record)) == ("fail", {f"llm.{kind}"})


def test_keep_alive_comments_do_not_hide_a_stall(load):
    [case] = load({"quirk": "stall"}, stall_timeout_s=0.2, requests=1, model="m").benchmarks
    assert [(one.kind, one.count) for one in case.failures] == [("stalled", 1)]


def test_a_stream_that_comes_in_one_piece_has_no_pace(load):
    record = load({"tokens_each": 40}, output_tokens=40)
    assert (record.benchmarks[0].output_token_s, ids(record)) == (None, {"llm.bunched"})


def test_a_refused_key_is_explained_and_written_nowhere(iopath, address, tmp_path):
    iopath.environment |= {"OPENAI_API_BASE": address, "OPENAI_API_KEY": "sk-secret"}
    flags = ("--additional-sampling-params", '{"quirk": "401"}', "--results-dir", ".")
    outcome = iopath("bench", "llm", *flags, "--out", "run.json", "--out", "run.html")
    assert (outcome.code, "OPENAI_API_KEY" in outcome.stdout) == (3, True)
    written = [path.read_text() for path in tmp_path.glob("*.*")]
    assert len(written) == 4
    assert not any("sk-secret" in text for text in (outcome.stdout, outcome.stderr, *written))


def test_a_server_that_is_down_gives_no_figure():
    record = bench_llm(f"http://127.0.0.1:{free_port()}")
    [case] = record.benchmarks
    assert (record.status, ids(record), case.requests_per_s) == ("unknown", {"llm.refused"}, None)
    assert len(case.requests) < 150


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({}, "no server is named"),
        ({"base_url": "localhost:8000"}, "not an http or https URL"),
        ({"base_url": "http://me:hunter2@127.0.0.1:1/v1"}, "holds a password"),
        ({"rate": 2, "sweep": True}, "each set the load"),
        ({"goodput_s": {"tfft": 2}}, "tfft"),
    ],
)
def test_bad_input_is_named(options, phrase):
    with pytest.raises(InputError, match=phrase) as raised:
        bench_llm(**options)
    assert "hunter2" not in f"{raised.value.message} {raised.value.hint}"


def test_an_open_loop_times_each_request_from_when_it_was_due(load):
    """The server has one slot, so each waits for all those before it."""
    [case] = load({"slots": 1, "first_s": 0.1}, rate=1000, requests=5, seed=0).benchmarks
    assert max(one.start_s for one in case.requests) < 0.05
    assert max(one.first_token_s for one in case.requests) >= 0.45


def test_a_sweep_doubles_the_concurrency(load):
    profile = load_profile(bench={"llm": {"most_concurrency": 1}})
    [case] = load({}, sweep=True, requests=None, profile=profile).benchmarks
    assert (case.concurrency, case.completed_count) == (1, 8)


def test_it_says_when_the_client_was_the_limit(load, monkeypatch):
    take = Answer.take
    monkeypatch.setattr(Answer, "take", lambda *given: (time.sleep(0.05), take(*given)))
    record = load({}, output_tokens=10, requests=3, concurrency=1)
    assert (record.status, record.benchmarks[0].is_client_limited) == ("unknown", True)


def test_an_interrupt_that_does_not_wake_the_main_thread_keeps_what_had_ended(load):
    class Interrupting(Listener):
        record, has_interrupted = None, False

        def progress(self, doing, detail=""):
            if detail.endswith("requests") and detail[0] != "0" and not self.has_interrupted:
                self.has_interrupted = True
                signal.pthread_kill(threading.get_ident(), signal.SIGINT)

        def checkpoint(self, record):
            self.record = record

    with pytest.raises(KeyboardInterrupt):
        load({"first_s": 0.1}, requests=10_000, listener=(seen := Interrupting()))
    [case] = seen.record.benchmarks
    assert (0 < case.completed_count < 10_000, case.failures) == (True, ())


def test_llmperfs_flags_give_llmperfs_files(cli, address, tmp_path):
    flags = (
        "--model a/b --mean-input-tokens 40 --stddev-input-tokens 5 --mean-output-tokens 4 "
        "--stddev-output-tokens 0 --max-num-completed-requests 3 --timeout 600 "
        "--num-concurrent-requests 1 --results-dir out --llm-api openai --metadata site=lab"
    )
    assert cli("bench", "llm", "--base-url", address, *flags.split()).code == 0
    summary, [response, *_] = (
        json.loads((tmp_path / f"out/a-b_40_4_{name}.json").read_text())
        for name in ("summary", "individual_responses")
    )
    assert (summary["results_num_completed_requests"], summary["site"]) == (3, "lab")
    assert summary["results_number_output_tokens_quantiles_p99"] == 4
    assert response["number_total_tokens"] == response["number_input_tokens"] + 4


@pytest.mark.slow
def test_a_real_server_agrees_on_the_tokens_and_shows_its_prefix_cache(tmp_path):
    pytest.importorskip("gguf")
    from tests.support.tiny_llama import write_tiny_llama

    server, port = program("llama-server"), free_port()
    flags = f"--host 127.0.0.1 --port {port} -c 4096 -np 1 -t 1 --chat-template chatml --offline"
    model = write_tiny_llama(tmp_path / "tiny.gguf")

    def counted():
        text = fetch(port, "/metrics")
        names = ("prompt_tokens_total", "tokens_predicted_total")
        return [float(re.search(rf"^llamacpp:{name} (\S+)", text, re.M)[1]) for name in names]

    def run(**options):
        return bench_llm(f"http://127.0.0.1:{port}", output_tokens=12, concurrency=1, **options)

    with running(server, "-m", model, *flags.split(), "--metrics"):
        assert wait_until(lambda: fetch(port, "/health"), 60)
        # With the same seed, each run's warm-up is the same, and cancels out.
        totals, uncached = [counted()], {"sampling": {"cache_prompt": False}, "seed": 1}
        for count in (1, 6):
            [case] = run(requests=count, **uncached).benchmarks
            totals.append(counted())
        fresh, _, repeated = run(requests=3), run(requests=1, seed=2), run(requests=1, seed=2)
    gained = [third - 2 * second + first for first, second, third in zip(*totals, strict=True)]
    later = case.requests[1:]
    assert gained == [sum(r.input_tokens for r in later), sum(r.output_tokens for r in later)]
    assert case.input_tokens.mean == pytest.approx(550, rel=0.1)
    assert (case.output_tokens.mean, case.token_source) == (12, "usage")
    assert (ids(fresh), ids(repeated)) == (set(), {"llm.prefix-cache"})
