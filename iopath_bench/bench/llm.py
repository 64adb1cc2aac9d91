"""Loads a language model's server, one case after another."""

import asyncio
import os
import resource
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from iopath_bench.bench.command import Several, listed
from iopath_bench.bench.exports import require_folder, write_files
from iopath_bench.bench.judge.serving import serving_findings
from iopath_bench.bench.judge.serving_figures import find_knee, with_figures
from iopath_bench.bench.record.llm import LlmCase
from iopath_bench.bench.report.exports.llmperf import llmperf_files
from iopath_bench.bench.settings import SECRET_IN_ADDRESS, LlmSettings, holds_a_secret
from iopath_bench.core import redaction
from iopath_bench.core.errors import InputError, NotInstalledError
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.system.installed import require_modules
from iopath_bench.system.run import Listener, Run, not_measured, recording

_ROUNDS_IN_A_SWEEP = 4  # so that starting and draining are a small part of each load
_WAKE_S = 0.2
_ASK_FOR_ONE = "give --base-url, such as http://localhost:8000/v1, or set OPENAI_API_BASE."


def bench_llm(
    base_url: str | None = None,
    *,
    model: str | None = None,
    input_tokens: int | None = None,
    input_tokens_deviation: int | None = None,
    output_tokens: int | None = None,
    output_tokens_deviation: int | None = None,
    requests: int | None = None,
    concurrency: Several[int] = None,
    rate: Several[float] = None,
    sweep: bool | None = None,
    time_limit_s: float | None = None,
    stall_timeout_s: float | None = None,
    seed: int | None = None,
    sampling: Mapping[str, Any] | None = None,
    goodput_s: Mapping[str, float] | None = None,
    results_dir: str | Path | None = None,
    metadata: Mapping[str, str] | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """How fast does this server answer? `results_dir` gets llmperf's files, with `metadata`."""
    if sum(map(bool, (concurrency, rate, sweep))) > 1:
        raise InputError("--concurrency, --rate and --sweep each set the load.", "give only one.")
    if sweep and requests:
        raise InputError("--sweep sends four requests for each at once.", "leave out --requests.")
    flags = {
        "base_url": base_url,
        "model": model,
        "input_tokens": input_tokens,
        "input_tokens_deviation": input_tokens_deviation,
        "output_tokens": output_tokens,
        "output_tokens_deviation": output_tokens_deviation,
        "requests": requests,
        "concurrencies": None if concurrency is None else listed(concurrency),
        "rates": listed(rate) if rate is not None else [] if concurrency else None,
        "sweep": False if concurrency or rate else sweep,
        "time_limit_s": time_limit_s,
        "stall_timeout_s": stall_timeout_s,
        "seed": seed,
        "sampling": sampling and dict(sampling),
        "goodput_s": goodput_s and dict(goodput_s),
    }
    given = {key: value for key, value in flags.items() if value is not None}
    settings = load_profile(profile, bench={"llm": given}).bench.llm
    address = _address(settings)
    if address is None:
        raise InputError("which server is to be loaded?", _ASK_FOR_ONE)
    stem = f"*_{settings.input_tokens}_{settings.output_tokens}_*"  # the server may name the model
    require_folder(results_dir, [f"{stem}summary.json", f"{stem}individual_responses.json"])
    with recording("bench", {"bench": {"llm": settings}}, listener) as run:
        cases = _measure(run, settings, address)
        if results_dir:
            files = llmperf_files(cases, settings, run.record.started_at, metadata or {})
            write_files(results_dir, files)
    return run.record


def measure_server_if_named(run: Run, settings: LlmSettings) -> None:
    try:
        if address := _address(settings):
            _measure(run, settings, address)
        else:
            run.add([not_measured("llm.not-measured", "llm", "no server is named.", _ASK_FOR_ONE)])
    except NotInstalledError as error:
        run.add([not_measured("llm.not-measured", "llm", error.message, error.hint)])


def _address(settings: LlmSettings) -> str | None:
    """A bad one is not quoted, as it may hold a secret."""
    url = (settings.base_url or os.environ.get("OPENAI_API_BASE") or "").strip().rstrip("/")
    if not url:
        return None
    if holds_a_secret(url):
        raise InputError(f"{SECRET_IN_ADDRESS}.")
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url.removesuffix("/chat/completions") + "/v1" * (not parts.path)
    raise InputError("the server's address is no http or https URL.", _ASK_FOR_ONE)


def _key() -> str | None:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("OPENAI_API_KEY holds a character that no key has.")
    return key or None


def _measure(run: Run, settings: LlmSettings, address: str) -> list[LlmCase]:
    require_modules("bench llm", ["aiohttp"], "llm")
    with suppress(ValueError, OSError):  # each request in flight is an open file
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    earlier_cases, earlier_findings = list(run.record.benchmarks), list(run.record.findings)
    cases: list[LlmCase] = []
    key = _key()

    def keep(case: LlmCase) -> None:
        cases[:] = with_figures([*cases, case], settings)
        run.record.benchmarks = [*earlier_cases, *cases]
        run.record.findings = [*earlier_findings, *serving_findings(cases, settings)]
        run.checkpoint()

    async def load_in_turn() -> None:
        from iopath_bench.bench.measure.llm.client import Server
        from iopath_bench.bench.measure.llm.load import Load
        from iopath_bench.bench.measure.llm.prompts import Prompts

        server = Server(address, key, settings)
        try:
            run.progress("warming the server up")
            model = settings.model or await server.first_model() or "default"
            await (prompts := Prompts(model, settings)).calibrate(server)
            names = redaction.model_name(model, key), redaction.origin(address)
            for case, count in _loads(settings, *names, cases):
                run.progress(doing := f"loading it with {case.load}")
                load = Load(case, server, prompts, count)
                try:
                    await load.run(settings.time_limit_s, partial(run.progress, doing))
                finally:
                    keep(load.result())
        finally:
            await server.close()

    _run_on_a_thread(load_in_turn)
    return cases


def _run_on_a_thread(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """An interrupt then lands here and not inside a request, and a notebook's loop is no bar."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(main())
    with closing(loop), ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(loop.run_until_complete, task)
            # A wait with no end sleeps through a signal that comes as it begins.
            while not wait([running], _WAKE_S).done:
                pass
            running.result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


def _loads(
    settings: LlmSettings, model: str, address: str, done: list[LlmCase]
) -> Iterator[tuple[LlmCase, int]]:
    """Each with its count of requests. A sweep reads `done` as it grows, to know when to stop."""

    def case(concurrency: int | None, rate_per_s: float | None = None) -> LlmCase:
        return LlmCase(
            model=model,
            base_url=address,
            concurrency=concurrency,
            rate_per_s=rate_per_s,
            asked_input_tokens=settings.input_tokens,
            asked_output_tokens=settings.output_tokens,
        )

    if not settings.sweep:
        loads = [case(None, rate) for rate in settings.rates] or map(case, settings.concurrencies)
        yield from ((load, settings.requests) for load in loads)
        return
    for doublings in range(settings.most_concurrency.bit_length()):
        concurrency = 2**doublings
        yield case(concurrency), _ROUNDS_IN_A_SWEEP * max(2, concurrency)
        last = done[-1]
        if find_knee(done) or last.failures or last.is_client_limited or not last.has_run:
            return
