"""Keeps a server under each load in turn: so many requests at once, or so many a second."""

import asyncio
import resource
import time
from bisect import bisect_left
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import aclosing, closing, suppress
from functools import partial
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from iopath_bench.bench.measure.llm import api_key
from iopath_bench.bench.measure.llm.client import Server
from iopath_bench.bench.measure.llm.prompts import Prompts
from iopath_bench.bench.record.llm import Client, LlmCase, Request
from iopath_bench.bench.settings import LlmSettings
from iopath_bench.core import redaction

_HEARTBEAT_S, _WAKE_S = 0.01, 0.2
_STAGGER_S = 0.002  # requests that all began at once would queue in this client
_MAX_FAILURES_WITHOUT_SUCCESS = 20


def run_loads(
    address: str,
    settings: LlmSettings,
    loads: Iterable[tuple[int | None, float | None, int]],
    progress: Callable[..., None],
    keep: Callable[[LlmCase], None],
) -> None:
    """A load is a concurrency or a rate, and a count. The next is drawn once the last is kept."""
    key = api_key()
    with suppress(ValueError, OSError):  # each request in flight is an open file
        max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))

    async def run_each() -> None:
        async with aclosing(Server(address, key, settings)) as server:
            progress("warming the server up")
            model = settings.model or await server.first_model() or "default"
            await (prompts := Prompts(model, settings)).calibrate(server)
            for concurrency, rate_per_s, count in loads:
                case = LlmCase(
                    model=redaction.model_name(model, key),
                    base_url=redaction.origin(address),
                    concurrency=concurrency,
                    rate_per_s=rate_per_s,
                    asked_input_tokens=settings.input_tokens,
                    asked_output_tokens=settings.output_tokens,
                )
                progress(doing := f"loading it with {case.load}")
                load = _Load(case, server, prompts, count)
                await load.run(settings.time_limit_s, partial(progress, doing), keep)

    _run_on_a_thread(run_each())


def _run_on_a_thread(main: Coroutine[Any, Any, None]) -> None:
    """An interrupt then lands here, not in a request, and a notebook's own loop is left alone."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(main)
    with closing(loop), ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(loop.run_until_complete, task)
            # A wait with no end sleeps through a signal that comes as it begins.
            while not wait([running], _WAKE_S).done:
                pass
            running.result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


def p90_by_time(lags_s: list[float]) -> float | None:
    """By count, a stall would be one heartbeat among hundreds, however much of the load it took."""
    lags_s = sorted(lags_s)
    elapsed_s = list(accumulate(_HEARTBEAT_S + lag_s for lag_s in lags_s))
    return lags_s[bisect_left(elapsed_s, 0.9 * elapsed_s[-1])] if lags_s else None


class _Load:
    def __init__(self, case: LlmCase, server: Server, prompts: Prompts, count: int) -> None:
        self._case, self._server, self._prompts, self._count = case, server, prompts, count
        self._done: list[Request] = []
        self._started, self._has_succeeded = 0, False
        self._lags_s: list[float] = []
        self._began = time.monotonic()

    async def run(
        self,
        limit_s: float | None,
        progress: Callable[[str], None],
        keep: Callable[[LlmCase], None],
    ) -> None:
        """A load that is interrupted is kept too."""
        cpu_before_s, heartbeat = time.thread_time(), asyncio.create_task(self._heartbeat(progress))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(limit_s), asyncio.TaskGroup() as tasks:
                    await (self._closed if self._case.concurrency else self._open)(tasks)
        finally:
            heartbeat.cancel()
            keep(self._result(time.monotonic() - self._began, time.thread_time() - cpu_before_s))

    def _result(self, duration_s: float, cpu_s: float) -> LlmCase:
        lag_s, late_s = p90_by_time(self._lags_s), sum(self._lags_s)
        return replace(
            self._case,
            attempts=1,
            requests=tuple(sorted(self._done, key=lambda request: request.start_s)),
            unfinished_count=self._started - len(self._done),
            duration_s=duration_s,
            client=Client(cpu_fraction=cpu_s / duration_s, loop_lag_s=lag_s, late_s=late_s),
            forces_length=self._prompts.forces_length,
            template_tokens=self._prompts.template_tokens,
        )

    def _claim(self) -> bool:
        """A server that has answered nothing is not sent the rest."""
        is_hopeless = len(self._done) >= _MAX_FAILURES_WITHOUT_SUCCESS and not self._has_succeeded
        if self._started == self._count or is_hopeless:
            return False
        self._started += 1
        return True

    async def _ask(self, body: bytes, due: float | None = None) -> None:
        self._done.append(request := await self._server.ask(body, self._began, due))
        self._has_succeeded |= request.failure is None

    async def _closed(self, tasks: asyncio.TaskGroup) -> None:
        async def user() -> None:
            while self._claim():
                await self._ask(self._prompts.next_body())

        for _ in range(min(self._case.concurrency or 1, self._count)):
            tasks.create_task(user())
            await asyncio.sleep(_STAGGER_S)

    async def _open(self, tasks: asyncio.TaskGroup) -> None:
        """Arrivals are Poisson, and wait for no answer."""
        due = self._began
        while self._claim():
            body = self._prompts.next_body()
            await asyncio.sleep(max(0, due - time.monotonic()))
            tasks.create_task(self._ask(body, min(due, time.monotonic())))
            due += self._prompts.random.expovariate(self._case.rate_per_s or 1)

    async def _heartbeat(self, progress: Callable[[str], None]) -> None:
        """Each token is stamped when this loop gets to it, so its lateness is their error."""
        while True:
            before = time.monotonic()
            await asyncio.sleep(_HEARTBEAT_S)
            self._lags_s.append(time.monotonic() - before - _HEARTBEAT_S)
            if len(self._lags_s) % 50 == 0:
                progress(f"{len(self._done)} of {self._count} requests")
