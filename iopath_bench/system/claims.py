"""Tells the other iopath runs on this machine what this one is using, and finds their claims.

A claim is the name of an abstract Unix socket, which nobody listens on. The kernel drops it when
its process ends, however that ends, so none goes stale. It needs no folder, and all users see it.
"""

import hashlib
import os
import random
import re
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from iopath_bench.process.torchrun import find_cluster

_SOCKETS = Path("/proc/net/unix")
_NAME = re.compile(rb" @iopath-claim/(\w+)/(\w+)/(\w+)/(\d{1,7})/([a-z-]+)$", re.MULTILINE)
_BACK_OFF_S = 0.05


@dataclass(frozen=True)
class Claim:
    kind: str
    key: str
    """Which one of that kind."""
    job: str
    """The ranks that one `srun` or `torchrun` started have the same."""
    pid: int
    command: str


def claim_on(kind: str, key: object, command: str) -> Claim:
    cluster = find_cluster()
    job = (cluster.host, cluster.port) if cluster.node_count > 1 else os.getpid()
    return Claim(kind, _digest(key), _digest(job), os.getpid(), command)


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=8).hexdigest()


def standing_claims() -> Iterator[Claim]:
    with suppress(OSError):
        for fields in _NAME.findall(_SOCKETS.read_bytes()):
            kind, key, job, pid, command = (field.decode() for field in fields)
            yield Claim(kind, key, job, int(pid), command)


def is_the_same_thing(own: Claim, other: Claim) -> bool:
    return (own.kind, own.key) == (other.kind, other.key)


def hold(
    claims: Collection[Claim],
    stack: ExitStack,
    clash: Callable[[Claim, Claim], bool] = is_the_same_thing,
) -> Claim | None:
    """Holds all of them until `stack` closes; or none, and returns the claim that is in the way."""

    def find_rival() -> Claim | None:
        pairs = ((own, other) for other in standing_claims() for own in claims)
        return next((o for own, o in pairs if own.job != o.job and clash(own, o)), None)

    while (rival := find_rival()) is None:
        with ExitStack() as attempt:
            for claim in claims:
                with suppress(OSError):  # a sandbox without such sockets must not stop the run
                    name = "/".join(map(str, ("\0iopath-claim", *astuple(claim))))
                    attempt.enter_context(socket.socket(socket.AF_UNIX)).bind(name)
            if find_rival() is None:  # of two that claim at once, at least one sees the other
                stack.push(attempt.pop_all())
                return None
        time.sleep(random.SystemRandom().uniform(0, _BACK_OFF_S))
    return rival
