"""What passes between a parent and its worker, one JSON line each."""

import json
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar, Literal

import msgspec

if TYPE_CHECKING:
    from iopath_bench.process.channel import Channel


Blame = Literal["input", "memory", "not-installed", "unsupported", "machine"]


class Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Job(Message, frozen=True):
    """A request of a worker. Each topic declares its own, in its `messages.py`."""

    runner: ClassVar[str]
    """`module:function` within this package. A name, as only the worker may import a framework."""
    runs_user_code: ClassVar[bool] = False
    """The user's code keeps its environment, its caches, and its Python's way to start workers."""
    needs_tmpdir: ClassVar[bool] = True
    exit_wait_s: ClassVar[float] = 5
    """How long to wait for a killed worker, which may be stuck in the kernel."""

    def run(self, channel: "Channel") -> None:
        resolve_name(f"iopath_bench.{self.runner}")(self, channel)


class Activity(Message, frozen=True):
    """Progress, and the sign that the worker has not hung."""

    doing: str
    detail: str = ""


class Failed(Message, frozen=True):
    blame: Blame
    message: str
    hint: str | None


class Done(Message, frozen=True):
    pass


# The standard library's JSON, unlike msgspec's, carries file names that are not UTF-8.
def encode(message: Message) -> bytes:
    kind = f"{type(message).__module__}:{type(message).__name__}"
    return f"{json.dumps([kind, msgspec.to_builtins(message)])}\n".encode()


def decode(line: bytes) -> Message:
    kind, fields = json.loads(line)
    message: Message = msgspec.convert(fields, resolve_name(kind))
    return message
