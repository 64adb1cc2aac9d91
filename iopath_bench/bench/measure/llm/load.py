"""Keeps a server under one load: so many requests at once, or so many a second."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from itertools import accumulate

from msgspec.structs import replace

from iopath_bench.bench.measure.llm.client import Server
from iopath_bench.bench.measure.llm.prompts import Prompts
from iopath_bench.bench.record.llm import Client, LlmCase, Request

_PULSE_S = 0.01
_STAGGER_S = 0.002  # requests that all began at once would queue in this client
_HOPELESS_FAILURES = 20


def p90_by_time(lags_s: list[float]) -> float | None:
    """By count, a stall would be one pulse among hundreds, however much of the load it took."""
    lags_s = sorted(lags_s)
    elapsed_s = list(accumulate(_PULSE_S + lag_s for lag_s in lags_s))
    return lags_s[bisect_left(elapsed_s, 0.9 * elapsed_s[-1])] if lags_s else None


class Load:
    def __init__(self, case: LlmCase, server: Server, prompts: Prompts, count: int) -> None:
        self._case, self._server, self._prompts, self._count = case, server, prompts, count
        self._done: list[Request] = []
        self._started, self._has_succeeded = 0, False
        self._lags_s: list[float] = []
        self._began = self._ended = time.monotonic()
        self._cpu_s = 0.0

    async def run(self, time_limit_s: float | None, on_progress: Callable[[str], None]) -> None:
        self._began, cpu_before_s = time.monotonic(), time.thread_time()
        pulse = asyncio.create_task(self._pulse(on_progress))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(time_limit_s), asyncio.TaskGroup() as tasks:
                    await (self._closed if self._case.concurrency else self._open)(tasks)
        finally:
            self._ended, self._cpu_s = time.monotonic(), time.thread_time() - cpu_before_s
            pulse.cancel()

    def result(self) -> LlmCase:
        """Also sound for a load that was interrupted."""
        duration_s = max(self._ended - self._began, 1e-9)
        return replace(
            self._case,
            attempts=1,
            requests=tuple(sorted(self._done, key=lambda request: request.start_s)),
            unfinished_count=self._started - len(self._done),
            duration_s=duration_s,
            client=Client(
                cpu_fraction=self._cpu_s / duration_s,
                loop_lag_s=p90_by_time(self._lags_s),
                late_s=sum(self._lags_s),
            ),
            forces_length=self._prompts.forces_length,
            template_tokens=self._prompts.template_tokens,
        )

    def _claim(self) -> bool:
        """A server that has answered nothing is not sent the rest."""
        is_hopeless = len(self._done) >= _HOPELESS_FAILURES and not self._has_succeeded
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
            due += self._prompts.chance.expovariate(self._case.rate_per_s or 1)

    async def _pulse(self, on_progress: Callable[[str], None]) -> None:
        """Each token is stamped when this loop gets to it, so its lateness is their error."""
        while True:
            before = time.monotonic()
            await asyncio.sleep(_PULSE_S)
            self._lags_s.append(time.monotonic() - before - _PULSE_S)
            if len(self._lags_s) % 50 == 0:
                on_progress(f"{len(self._done)} of {self._count} requests")
