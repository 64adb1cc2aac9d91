"""Holds the GPUs' clocks at one speed, and lets them go however iopath ends.

The lock belongs to a keeper, which is this module as a program. It is not tied to iopath's life:
when its input closes, as it does even after a SIGKILL, it undoes the lock and ends.
"""

import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from iopath_bench.core.errors import MeasurementError
from iopath_bench.process.children import OWN_MODULE, keeper
from iopath_bench.system import gpu
from iopath_bench.system.gpu.calls import timeout_s

_LOCKED = "locked"
_MAX_DRIVER_TIMEOUTS = 10  # the keeper may take nearly one to open each GPU


class LockRefusedError(MeasurementError):
    pass


@contextmanager
def locked_clocks(addresses: list[str], clock_hz: float) -> Iterator[None]:
    command = [*OWN_MODULE, __name__, str(round(clock_hz / 1e6)), *addresses]
    with ExitStack() as stack:
        answer = ""
        with suppress(TimeoutError):
            answer = stack.enter_context(keeper(command, _MAX_DRIVER_TIMEOUTS * timeout_s()))
        if answer != _LOCKED:
            raise LockRefusedError(
                f"the clocks could not be locked: {answer or 'the driver did not answer'}.",
                "it needs root, and a Volta or later GPU.",
            )
        yield


def _keep(megahertz: int, addresses: list[str]) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # a scheduler signals every process of a job
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        answer = _LOCKED
        try:
            for address in addresses:
                if (card := gpu.card_at(address)) is None:
                    raise MeasurementError(f"no driver lists {address}")
                stack.enter_context(card.locked_clocks(megahertz))
        except MeasurementError as error:
            answer = error.message
        stack.callback(signal.pthread_sigmask, signal.SIG_BLOCK, signal.valid_signals())
        sys.stdout.write(f"{answer}\n")
        sys.stdout.flush()
        if answer == _LOCKED:
            sys.stdin.read()


if __name__ == "__main__":
    _keep(int(sys.argv[1]), sys.argv[2:])
