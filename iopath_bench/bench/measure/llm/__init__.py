"""Loads a server that speaks OpenAI's chat API. Its modules need aiohttp, and this one does not."""

import os
from contextlib import suppress
from urllib.parse import urlsplit

from iopath_bench.bench.settings import SECRET_IN_ADDRESS, LlmSettings, holds_a_secret
from iopath_bench.core.errors import InputError

NAME_A_SERVER = "give --base-url, such as http://localhost:8000/v1, or set OPENAI_API_BASE."


def server_address(settings: LlmSettings) -> str | None:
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
    raise InputError("the server's address is not an http or https URL.", NAME_A_SERVER)


def api_key() -> str | None:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("OPENAI_API_KEY holds a character that is not printable ASCII.")
    return key or None
