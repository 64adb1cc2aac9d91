"""Follows one streamed answer, in whichever of the many ways that servers send it."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from iopath_bench.bench.record.llm import FailureKind

_MAX_EVENT_BYTES = 4_000_000
_END_OF_LINE = re.compile(rb"\r\n|\n|\r(?!\Z)")  # a last CR may yet be followed by its LF


class EventStream:
    """Server-sent events, from bytes that may be split anywhere."""

    def __init__(self) -> None:
        self._pending, self._data = b"", list[bytes]()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The data of each event that is now whole. Comments and other fields are dropped."""
        *lines, self._pending = _END_OF_LINE.split(self._pending + chunk)
        for line in lines:
            field, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
            if field == b"data":
                self._data.append(value)
            elif not line:
                data, self._data = b"\n".join(self._data).strip(), []
                if data:
                    yield data
        if len(self._pending) + sum(map(len, self._data)) > _MAX_EVENT_BYTES:
            raise ValueError("an event is longer than 4 MB")


class AnswerError(Exception):
    def __init__(
        self, kind: FailureKind, message: str, said: str = "", status: int | None = None
    ) -> None:
        """`said` is the server's or a library's own text, which may hold a secret."""
        self.kind, self.message, self.said, self.status = kind, message, said, status


class _Delta(msgspec.Struct):
    role: Any = None
    content: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    tool_calls: Any = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None


class _Details(msgspec.Struct):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Chunk(msgspec.Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    detail: Any = None
    object: str | None = None


_DECODER = msgspec.json.Decoder(_Chunk)


@dataclass(slots=True)
class _Arrivals:
    chunks: int = 0
    reads: int = 0
    last_at: float | None = None

    def add(self, now: float) -> None:
        self.chunks, self.reads = self.chunks + 1, self.reads + (now != self.last_at)
        self.last_at = now


class Answer:
    def __init__(self) -> None:
        self.first_token_at: float | None = None
        self.is_closed = False
        self.with_text = _Arrivals()
        self._with_or_without_text = _Arrivals()
        self._early_empty_chunks = 0
        self._finished_at: float | None = None
        self._shows_reasoning = False
        self._usage = _Usage()

    def take(self, data: bytes, now: float) -> None:
        if data == b"[DONE]":
            self.is_closed = True
            return
        try:
            chunk = _DECODER.decode(data)
        except (msgspec.MsgspecError, RecursionError):
            raise AnswerError("malformed", "not a chunk", data.decode(errors="replace")) from None
        if chunk.error or chunk.detail or chunk.object == "error":
            raise AnswerError("server-error", "", error_text(data))
        self._usage = chunk.usage or self._usage
        for choice in chunk.choices or ():
            if choice.finish_reason in ("error", "abort"):
                raise AnswerError("server-error", f"it finished with {choice.finish_reason}")
            self._take_choice(choice, now)

    def _take_choice(self, choice: _Choice, now: float) -> None:
        delta = choice.delta or _Delta()
        reasoning = delta.reasoning_content or delta.reasoning
        self._shows_reasoning |= bool(reasoning)
        if choice.text or delta.content or delta.tool_calls or reasoning:
            self.first_token_at = self.first_token_at or now
            self.with_text.add(now)
            self._with_or_without_text.add(now)
        elif not (choice.finish_reason or self._finished_at):
            if self.first_token_at:
                self._with_or_without_text.add(now)
            elif not delta.role:
                self._early_empty_chunks += 1
        if choice.finish_reason:
            self._finished_at = now

    def require_whole(self) -> None:
        """Some servers send no [DONE], so a finish and a clean end will do."""
        if not (self._finished_at or self.is_closed):
            raise AnswerError("cut", "the stream ended with neither a finish nor [DONE]")
        if not self.with_text.chunks:
            raise AnswerError("empty", "the answer had no text")

    def timings(self, start: float) -> dict[str, Any]:
        """A special token has no text, so the server's count tells which chunk had the last."""
        assert self.first_token_at is not None
        usage = self._usage
        reasoning = (usage.completion_tokens_details or _Details()).reasoning_tokens or 0
        early = 0 if self._shows_reasoning else reasoning
        textless = (usage.completion_tokens or 0) - early - self.with_text.chunks
        arrivals = self._with_or_without_text if textless > 0 else self.with_text
        early += min(self._early_empty_chunks, max(0, textless))
        has_unsent_tokens = (usage.completion_tokens or 0) > early + arrivals.chunks
        last_at = (has_unsent_tokens and self._finished_at) or arrivals.last_at
        assert last_at is not None
        return {
            "first_token_s": self.first_token_at - start,
            "last_token_s": last_at - start,
            "arrivals": arrivals.reads,
            "early_tokens": early,
        }

    @property
    def counts(self) -> dict[str, Any]:
        usage = self._usage
        return {
            "chunks": self.with_text.chunks,
            "arrivals": self.with_text.reads,
            "input_tokens": usage.prompt_tokens,
            "output_tokens": usage.completion_tokens or None,
            "cached_tokens": (usage.prompt_tokens_details or _Details()).cached_tokens,
        }


def error_text(body: bytes) -> str:
    """From `{"error": {"message": …}}`, `{"detail": …}`, or anything else."""
    try:
        said: object = msgspec.json.decode(body)
    except (msgspec.MsgspecError, RecursionError, UnicodeDecodeError):
        return body.decode(errors="replace")
    for key in ("error", "detail", "message"):
        said = said.get(key, said) if isinstance(said, dict) else said
    return str(said)
