"""Lets ranks start a trial together, and pool their results.

torch.distributed could too, but TensorFlow's ranks must not import it.
"""

import json
import os
import socket
import time
from contextlib import suppress
from io import BufferedRWPair
from typing import Any

from iopath_bench.core.errors import MeasurementError

_JOIN_TIMEOUT_S = 300
_MAX_LINE_BYTES = 1_000_000


class Ranks:
    """With no rendezvous address, there is one rank, and nothing to wait for."""

    def __init__(self, rendezvous: tuple[str, int] | None = None) -> None:
        self.rank, self.count, self.local_rank = 0, 1, 0
        self._peers: list[BufferedRWPair] = []
        if rendezvous:
            variables = ("RANK", "WORLD_SIZE", "LOCAL_RANK")
            self.rank, self.count, self.local_rank = (int(os.environ[name]) for name in variables)
            try:
                self._peers = _join(rendezvous) if self.rank else _host(rendezvous, self.count)
            except OSError as error:
                raise MeasurementError(
                    f"the ranks could not meet at {rendezvous[0]}:{rendezvous[1]}: {error}.",
                    "check that every node was started, and can reach that port.",
                ) from error

    def gather(self, value: Any = None) -> list[Any]:
        """Everyone's value, by rank. It returns once all have called it."""
        try:
            if self.rank:
                _send(self._peers[0], [self.rank, value])
                return list(_receive(self._peers[0]))
            by_rank = dict([(0, value), *map(_receive, self._peers)])
            values = [by_rank[rank] for rank in range(self.count)]
            for peer in self._peers:
                _send(peer, values)
        except (OSError, ValueError, KeyError) as error:
            raise MeasurementError("another rank stopped.", "see its node's output.") from error
        return values


def _host(place: tuple[str, int], count: int) -> list[BufferedRWPair]:
    # A host's own name can resolve to loopback, where other nodes would not find it.
    interface = place[0] if place[0] in ("127.0.0.1", "localhost") else ""
    with socket.create_server((interface, place[1]), backlog=count) as server:
        server.settimeout(_JOIN_TIMEOUT_S)
        return [_stream(server.accept()[0]) for _ in range(count - 1)]


def _join(place: tuple[str, int]) -> list[BufferedRWPair]:
    deadline = time.monotonic() + _JOIN_TIMEOUT_S
    while time.monotonic() < deadline:
        with suppress(ConnectionRefusedError):
            return [_stream(socket.create_connection(place))]
        time.sleep(0.1)
    raise TimeoutError("rank 0 never listened")


def _stream(connection: socket.socket) -> BufferedRWPair:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return connection.makefile("rwb")


def _send(peer: BufferedRWPair, value: Any) -> None:
    peer.write(f"{json.dumps(value)}\n".encode())
    peer.flush()


def _receive(peer: BufferedRWPair) -> Any:
    return json.loads(peer.readline(_MAX_LINE_BYTES))
