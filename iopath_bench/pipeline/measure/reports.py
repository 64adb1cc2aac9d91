"""Receives what the probe reports from inside each of a job's processes."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import msgspec
import psutil

from iopath_bench.pipeline.record.job import BlindSpot, JobLoader

_CREDENTIALS = struct.Struct("3i")
_CHUNK_BYTES = 2**20
_MAX_LINE_BYTES = 2**24

Kind = Literal["open", "fetch", "end", "save", "backward", "captured-backward"]
Location = tuple[str, str | None]
"""A line of the job's own, and the method that is running under it."""


class Call(msgspec.Struct, frozen=True, array_like=True):
    """`open` makes an iterator, and `end` is a fetch that finds the epoch over."""

    kind: Kind
    loader: int
    start_ns: int
    end_ns: int
    cpu_ns: int = 0
    samples: int | None = None
    loop: int = 0
    """The same for all the calls of one pass over a loader."""
    active_workers: int | None = None
    where: str | None = None
    """The job's own line, given once for each loop."""


class Report(msgspec.Struct, frozen=True, kw_only=True):
    """What is new since the last one. Times are on CLOCK_MONOTONIC."""

    time_ns: int
    loaders: tuple[JobLoader, ...] = ()
    """All of them, whenever there is a new one."""
    calls: tuple[Call, ...] = ()
    doing: tuple[Kind, int, int] | None = None
    """The start of a call that has not returned."""
    doing_loop: int = 0
    location: Location | None = None
    """Where the training thread is, if between calls."""
    loads_in_python: bool | None = None
    blind_spots: tuple[BlindSpot, ...] = ()
    rank: int | None = None
    gpu_uuid: str | None = None


class ProbeServer:
    """An abstract socket: no file to leave behind, and no port. Closing it stops every probe."""

    def __init__(self) -> None:
        self.address = f"iopath-{os.urandom(8).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{self.address}")
        self._listener.listen(socket.SOMAXCONN)
        self._listener.setblocking(False)
        self._senders: dict[socket.socket, tuple[int, bytes]] = {}
        self._decoder = msgspec.json.Decoder(Report)

    def close(self) -> None:
        for one in (self._listener, *self._senders):
            one.close()

    def receive(self) -> Iterator[tuple[int, Report]]:
        """All that has arrived, each with its process. It never waits."""
        with suppress(BlockingIOError):
            while True:
                self._admit(self._listener.accept()[0])
        for sender, (pid, pending) in list(self._senders.items()):
            while chunk := _read(sender):
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    with suppress(msgspec.DecodeError):
                        yield pid, self._decoder.decode(line)
                pending = pending[-_MAX_LINE_BYTES:]
                if len(chunk) < _CHUNK_BYTES:
                    break
            self._senders[sender] = pid, pending
            if chunk == b"":
                del self._senders[sender]
                sender.close()

    def _admit(self, sender: socket.socket) -> None:
        """Anyone on the machine can find such a socket."""
        credentials = sender.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        pid, uid, _ = _CREDENTIALS.unpack(credentials)
        if uid == os.geteuid() or _is_our_descendant(pid):
            sender.setblocking(False)
            self._senders[sender] = pid, b""
        else:
            sender.close()


def _read(sender: socket.socket) -> bytes | None:
    """`None` while it has nothing to say, and empty once it has gone."""
    try:
        return sender.recv(_CHUNK_BYTES)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def _is_our_descendant(pid: int) -> bool:
    with suppress(psutil.Error):
        return any(parent.pid == os.getpid() for parent in psutil.Process(pid).parents())
    return False
