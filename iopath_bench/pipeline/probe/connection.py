"""The probe's socket, which lives among the job's descriptors and must never act on another.

A job may close any descriptor, or `dup2` over it. So this one has a number that `open` is the
last to hand out, and is checked to be the same socket before each use.
"""

from __future__ import annotations

import errno
import fcntl
import os
import resource
import socket
import time

_USUAL_DESCRIPTOR_LIMIT = 1024
_CREDENTIALS_BYTES = 12
_RETRY_S = 0.01


class _Borrowed(socket.SocketType):
    def __del__(self) -> None:
        self.detach()  # it would otherwise close whatever has that number by now


class Connection:
    def __init__(self, descriptor: int) -> None:
        self._socket = _Borrowed(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptor)
        self._socket.setblocking(False)
        self._original_identity = self._identity()

    def is_intact(self) -> bool:
        try:
            return self._identity() == self._original_identity
        except OSError:
            return False

    def send(self, content: bytes, timeout_s: float) -> None:
        """It stops short if the job has taken the descriptor, and raises if iopath has gone."""
        deadline = time.monotonic() + timeout_s
        while content and self.is_intact():
            try:
                content = content[self._socket.send(content, socket.MSG_NOSIGNAL) :]
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(_RETRY_S)

    def close(self) -> None:
        if self.is_intact():
            self._socket.close()

    def _identity(self) -> tuple[int, bytes]:
        # `getsockopt` comes last as it keeps the GIL, so the job cannot run between check and use.
        return (
            os.fstat(self._socket.fileno()).st_ino,
            self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS_BYTES),
        )


def connect(address: str) -> Connection | None:
    """For a moment it takes the lowest free number, so only a thread of the job's may call it."""
    limit = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _USUAL_DESCRIPTOR_LIMIT)
    try:
        low = socket.SocketType(socket.AF_UNIX)
        try:
            low.setblocking(False)
            if low.connect_ex(f"\0{address}"):
                return None
            return Connection(fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, limit - limit // 16 - 1))
        finally:
            low.close()
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):  # these pass, so `quietly` would raise them
            return None
        raise
