"""What passes between an audit and the process of one probe, as lines of JSON."""

import json

import msgspec

from iopath_bench.audit.judge.checks import Probe
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record


class Request(msgspec.Struct, frozen=True):
    probe: Probe
    profile: Profile
    asks_nvml: bool
    clock_origin_s: float


class Doing(msgspec.Struct, frozen=True, tag=True):
    doing: str
    detail: str


class SoFar(msgspec.Struct, frozen=True, tag=True):
    record: Record


class Ended(msgspec.Struct, frozen=True, tag=True):
    error: str | None = None
    hint: str | None = None
    is_not_installed: bool = False


Message = Doing | SoFar | Ended


def encode(message: Request | Message) -> bytes:
    """Through `json`, which keeps the surrogates that stand for a file name's stray bytes."""
    return json.dumps(msgspec.to_builtins(message)).encode() + b"\n"


def decode_request(line: bytes) -> Request:
    return msgspec.convert(json.loads(line), Request)


def decode_message(line: bytes) -> Message:
    message: Message = msgspec.convert(json.loads(line), Message)
    return message
