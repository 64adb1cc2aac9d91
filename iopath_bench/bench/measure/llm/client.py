"""Sends one request, and times its answer. The key goes into a header, and nowhere else."""

import asyncio
import errno
import time
from contextlib import suppress
from typing import Any

import aiohttp

from iopath_bench.bench.measure.llm.answer import Answer, AnswerError, EventStream, error_text
from iopath_bench.bench.record.llm import FailureKind, Request
from iopath_bench.bench.settings import LlmSettings
from iopath_bench.core import redaction, units

_MAX_ERROR_BYTES, _MAX_SEARCHED, _MAX_QUOTE = 65_536, 4096, 200
_KINDS: dict[int, FailureKind] = {401: "unauthorised", 403: "unauthorised", 429: "rate-limited"}
_DEADLINE_SLACK = 0.05
_OUR_OWN_LIMITS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL)


class Server:
    def __init__(self, base_url: str, key: str | None, settings: LlmSettings) -> None:
        self._base_url, self._stall_timeout_s = base_url, settings.stall_timeout_s
        self._secrets = redaction.request_secrets(base_url, key, settings.sampling)
        # The default pool of 100 would queue requests here, and blame the server for the wait.
        # llama.cpp closes a connection after a stream, so using it again would look like a cut.
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(total=None),
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
        )

    async def aclose(self) -> None:
        await self._http.close()

    async def first_model(self) -> str | None:
        with suppress(aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError):
            async with (
                asyncio.timeout(self._stall_timeout_s),
                self._http.get(f"{self._base_url}/models", allow_redirects=False) as reply,
            ):
                return str((await reply.json(content_type=None))["data"][0]["id"])
        return None

    async def ask(self, body: bytes, origin: float, due: float | None = None) -> Request:
        began, answer = time.monotonic(), Answer()
        start = began if due is None else due
        ending: dict[str, Any] = {}
        try:
            await self._follow(body, answer)
            answer.require_whole()
            ending = answer.timings(start)
        except (AnswerError, aiohttp.ClientError, OSError, ValueError) as raised:
            error = self._explained(raised)
            message = ": ".join(filter(None, (error.message, self._quoted(error.said))))
            ending = {"failure": error.kind, "status": error.status, "message": message}
        return Request(
            start_s=start - origin,
            lag_s=began - start,
            end_s=time.monotonic() - start,
            **answer.counts | ending,
        )

    async def _follow(self, body: bytes, answer: Answer) -> None:
        """Keep-alive comments are no progress, so only a token puts the stall's deadline off."""
        url, events = f"{self._base_url}/chat/completions", EventStream()
        loop = asyncio.get_running_loop()
        async with (
            asyncio.timeout(self._stall_timeout_s) as deadline,
            self._http.post(url, data=body, allow_redirects=False) as reply,
        ):
            if (status := reply.status) != 200:
                said = error_text(await reply.content.read(_MAX_ERROR_BYTES))
                kind = _KINDS.get(status, "server-error" if status >= 500 else "rejected")
                raise AnswerError(kind, f"HTTP {status}", said, status)
            if reply.content_type in ("application/json", "text/html"):
                said = error_text(await reply.content.read(_MAX_ERROR_BYTES))
                raise AnswerError("malformed", "the reply is not an event stream", said)
            async for chunk in reply.content.iter_any():
                now = time.monotonic()
                for data in events.feed(chunk):
                    answer.take(data, now)
                if answer.is_closed:
                    return
                due = loop.time() + self._stall_timeout_s
                # Moving a timer costs as much as reading a token, so it is not done for each.
                if answer.with_text.last_at == now and due > (deadline.when() or 0):
                    deadline.reschedule(due + _DEADLINE_SLACK * self._stall_timeout_s)
            for data in events.feed(b"\n\n"):  # a last event with no blank line after it
                if data.endswith((b"}", b"[DONE]")):  # or it was cut
                    answer.take(data, time.monotonic())

    def _explained(self, error: Exception) -> AnswerError:
        if isinstance(error, AnswerError):
            return error
        if isinstance(error, TimeoutError):
            return AnswerError("stalled", f"no token for {units.duration(self._stall_timeout_s)}")
        if getattr(error, "errno", None) in _OUR_OWN_LIMITS:
            return AnswerError("client", "", str(error))
        if isinstance(error, aiohttp.ClientConnectorError):
            return AnswerError("refused", "", str(error))
        if isinstance(error, ValueError | aiohttp.ClientResponseError):
            return AnswerError("malformed", "", str(error))
        return AnswerError("cut", "the connection broke before the answer ended")

    def _quoted(self, text: str) -> str:
        """Some servers say back the key, the path or the whole request that they refuse."""
        text = redaction.error_text(text.strip()[:_MAX_SEARCHED], self._secrets)
        return " ".join(text.split())[:_MAX_QUOTE]
