"""Serves a watch's latest figures for Prometheus to scrape."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from iopath_bench.core.errors import InputError
from iopath_bench.core.record import Record

if TYPE_CHECKING:
    from prometheus_client.metrics_core import Metric

Publish = Callable[[Record], None]
_LOOPBACK = "127.0.0.1"
_HIGHEST_PORT = 65_535


class _Latest:
    """A scrape only reads what was last published, so scraping costs the job nothing more."""

    def __init__(self) -> None:
        self._families: Iterable[Metric] = ()

    def publish(self, record: Record) -> None:
        from iopath_bench.pipeline.report.live_metrics import live_page

        self._families = live_page(record).collect()

    def collect(self) -> "Iterable[Metric]":
        return self._families


@contextmanager
def serving(address: str | None) -> Iterator[Publish | None]:
    if address is None:
        yield None
        return
    from prometheus_client import CollectorRegistry, start_http_server

    host, port = _host_and_port(address)
    latest, registry = _Latest(), CollectorRegistry()
    registry.register(latest)
    try:
        server, _ = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "no such host"
        raise InputError(f"cannot serve on {address}: {reason}.", "choose another.") from error
    try:
        yield latest.publish
    finally:
        server.shutdown()
        server.server_close()


def _host_and_port(address: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:(.*):)?([0-9]{1,5})", address.strip())
    if match is None or not 0 < int(match[2]) <= _HIGHEST_PORT:
        raise InputError(
            f'"{address}" is no address to serve on.',
            "give a port, such as 9464, or 0.0.0.0:9464 to let other machines in.",
        )
    return (match[1] or _LOOPBACK).strip("[]"), int(match[2])
