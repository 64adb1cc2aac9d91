"""Numbers as people read them. Sizes and rates are decimal, as drives and links are sold."""

import re
from collections.abc import Iterable
from contextlib import suppress

_PREFIXES = ("", "k", "M", "G", "T", "P")
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def number(value: float) -> str:
    """About three significant digits, and never an exponent."""
    if abs(value) >= 99.95 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 1 else f"{value:.2f}"


def size(byte_count: float) -> str:
    scale = 0
    while byte_count >= 999.5 and scale < len(_PREFIXES) - 1:
        byte_count /= 1000
        scale += 1
    return f"{number(byte_count)} {_PREFIXES[scale]}B"


def bandwidth(bytes_per_s: float) -> str:
    return f"{size(bytes_per_s)}/s"


def rate(per_s: float) -> str:
    return f"{number(per_s)}/s"


def flops(per_s: float) -> str:
    return f"{number(per_s / 1e12)} TFLOPS" if per_s >= 1e12 else f"{number(per_s / 1e9)} GFLOPS"


def iops(requests_per_s: float) -> str:
    return f"{number(requests_per_s)} IOPS"


def duration(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{number(seconds * 1e6)} µs"
    if seconds < 0.9995:
        return f"{number(seconds * 1e3)} ms"
    if seconds < 120:
        return f"{number(seconds)} s"
    return f"{number(seconds / 60)} min" if seconds < 7200 else f"{number(seconds / 3600)} h"


def percent(fraction: float) -> str:
    text = f"{fraction:.0%}"
    return "<1%" if text == "0%" and fraction > 0 else text


def series(parts: Iterable[str], limit: int | None = None, last: str = "and") -> str:
    """As "a, b and c". With a `limit` of 2, a longer one is "a, b and 5 more"."""
    shown = list(parts)
    if limit is not None and len(shown) > limit:
        shown[limit:] = [f"{len(shown) - limit:,} more"]
    return f" {last} ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def count(amount: float, noun: str, plural: str | None = None) -> str:
    """As "1 GPU" or "1,024 GPUs"."""
    return f"{number(amount)} {noun if amount == 1 else plural or noun + 's'}"


def parse_integer(text: str) -> int:
    with suppress(ValueError):
        return int(text)
    raise ValueError(f'"{text}" is not a whole number')


def parse_number(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    raise ValueError(f'"{text}" is not a number')


def parse_size(text: str) -> int:
    """From `140GB`, `140 g`, `1.5TiB` or a count of bytes."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgtp])(i?))?b?", text.strip().lower())
    if not (match and float(match[1])):
        raise ValueError(f'"{text}" is not a size, such as 140GB or 1.5TiB')
    scale: int = (1024 if match[3] else 1000) ** " kmgtp".index(match[2] or " ")
    return round(float(match[1]) * scale)


def parse_duration(text: str) -> float:
    """From `90`, `250ms`, `30s`, `5 min` or `1.5h`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|min|h|d|)", text.strip().lower())
    if not (match and float(match[1])):
        raise ValueError(f'"{text}" is not a duration, such as 90, 30s, 5m or 2h')
    return float(match[1]) * _SECONDS[match[2]]
