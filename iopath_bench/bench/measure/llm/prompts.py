"""Requests of a set length in tokens, for a server whose tokenizer is not known."""

import json
import random
import time
from typing import Any

from iopath_bench.bench.measure.llm.client import Server
from iopath_bench.bench.record.llm import Request
from iopath_bench.bench.settings import LlmSettings

# Each is one token, or a few, to any tokenizer of English.
_WORDS = """
    time year way day man world life hand part child eye place work week case point home water
    room area money story fact month book job word side kind head house power hour game line
    end law car city name team idea body back face level door art war party night road tree
""".split()  # noqa: SIM905
_INSTRUCTION = "Go on at length:"
_SHORT_WORDS, _LONG_WORDS = 4, 68
_REFUSALS = (400, 422)
_EXTRAS: tuple[dict[str, Any], ...] = (
    {"ignore_eos": True, "stream_options": {"include_usage": True}},
    {"stream_options": {"include_usage": True}},
    {},
)
# The length's two names, and a warm-up's. OpenAI's reasoning models refuse the first, and older
# servers ignore the second.
_WARM_UP_TOKENS = {"max_tokens": 2, "max_completion_tokens": 16}


class Prompts:
    def __init__(self, model: str, settings: LlmSettings) -> None:
        self.random = random.Random(settings.seed)
        self.forces_length: bool | None = None
        self.template_tokens: int | None = None
        self._model, self._settings = model, settings
        self._extras, self._word_tokens = _EXTRAS[0], 1.0
        self._length_name = "max_tokens"

    async def calibrate(self, server: Server) -> None:
        """It also warms the server up, and finds which of the options it refuses."""
        short = await self._negotiate(server)
        if short.status in _REFUSALS and any(n in (short.message or "") for n in _WARM_UP_TOKENS):
            self._length_name = "max_completion_tokens"
            short = await self._negotiate(server)
        if short.failure and short.failure != "empty":
            return
        self.forces_length = "ignore_eos" in self._extras
        long = await self._warm_up(server, _LONG_WORDS)
        if short.input_tokens and (long.input_tokens or 0) > short.input_tokens:
            gained = (long.input_tokens or 0) - short.input_tokens
            self._word_tokens = gained / (_LONG_WORDS - _SHORT_WORDS)
            self.template_tokens = round(short.input_tokens - _SHORT_WORDS * self._word_tokens)

    async def _negotiate(self, server: Server) -> Request:
        for extras in _EXTRAS:
            self._extras = extras
            if (request := await self._warm_up(server, _SHORT_WORDS)).status not in _REFUSALS:
                break
        return request

    async def _warm_up(self, server: Server, words: int) -> Request:
        body = self._body(words, _WARM_UP_TOKENS[self._length_name])
        return await server.ask(body, time.monotonic())

    def next_body(self) -> bytes:
        settings, draw = self._settings, self.random.gauss
        tokens_in = draw(settings.input_tokens, settings.input_tokens_deviation)
        tokens_out = draw(settings.output_tokens, settings.output_tokens_deviation)
        words = (tokens_in - (self.template_tokens or 0)) / self._word_tokens
        return self._body(max(1, round(words)), max(1, round(tokens_out)))

    def _body(self, words: int, tokens_out: int) -> bytes:
        """The random words come first, so that no two prompts share more than the template."""
        text = " ".join([*self.random.choices(_WORDS, k=words), _INSTRUCTION])
        body = {
            "model": self._model,
            "messages": [{"role": "user", "content": text}],
            self._length_name: tokens_out,
            **self._extras,
            **self._settings.sampling,
            "stream": True,
        }
        return json.dumps(body).encode()
