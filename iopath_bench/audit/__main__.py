"""One probe of an audit: a request on standard input, and messages on standard output."""

import os
import sys
from typing import BinaryIO

from iopath_bench.audit import messages, probes
from iopath_bench.core.errors import IopathError, NotInstalledError
from iopath_bench.core.record import Record
from iopath_bench.system.gpu import nvidia
from iopath_bench.system.run import Listener


class _Relay(Listener):
    def __init__(self, pipe: BinaryIO, clock_origin_s: float) -> None:
        self._pipe = pipe
        self.clock_origin_s = clock_origin_s

    def send(self, message: messages.Message) -> None:
        self._pipe.write(messages.encode(message))
        self._pipe.flush()

    def progress(self, doing: str, detail: str = "") -> None:
        self.send(messages.Doing(doing, detail))

    def checkpoint(self, record: Record) -> None:
        self.send(messages.SoFar(record))


def main() -> None:
    request = messages.decode_request(sys.stdin.buffer.read())
    relay = _Relay(os.fdopen(os.dup(sys.stdout.fileno()), "wb"), request.clock_origin_s)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library may print
    os.environ[nvidia.TIMEOUT_VARIABLE] = str(request.profile.audit.timeouts_s.gpus)
    if not request.asks_nvml:
        os.environ[nvidia.OFF_SWITCH] = "1"
    try:
        getattr(probes, request.probe)(request.profile, relay)
    except IopathError as error:
        relay.send(messages.Ended(error.message, error.hint, isinstance(error, NotInstalledError)))
    else:
        relay.send(messages.Ended())


main()
