"""Holds the GPUs' clocks at one speed, and lets them go however iopath ends.

The lock belongs to a keeper, which is this module as a program. It is not tied to iopath's life:
when its input closes, as it does even after a SIGKILL, it undoes the lock and ends.
"""

import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from iopath_bench.core.errors import MeasurementError
from iopath_bench.process.children import own_environment
from iopath_bench.system.gpu import nvidia

_LOCKED = "locked"


class LockRefusedError(MeasurementError):
    pass


@contextmanager
def locked_clocks(addresses: list[str], clock_hz: float) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(round(clock_hz / 1e6)), *addresses],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=own_environment(),
        start_new_session=True,
        text=True,
    ) as keeper:
        assert keeper.stdout is not None
        if (answer := keeper.stdout.readline().strip()) != _LOCKED:
            raise LockRefusedError(
                f"the clocks could not be locked: {answer or 'NVML did not answer'}.",
                "it needs root, and a Volta or later GPU.",
            )
        yield


def _keep(megahertz: int, addresses: list[str]) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):  # a scheduler signals every process of a job
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        refusal = None
        for address in addresses:
            card = nvidia.card_at(address)
            refusal = card.lock_clocks(megahertz) if card else f"NVML does not list {address}"
            if card is None or refusal:
                break
            stack.callback(card.unlock_clocks)
        stack.callback(signal.pthread_sigmask, signal.SIG_BLOCK, signal.valid_signals())
        sys.stdout.write(f"{refusal or _LOCKED}\n")
        sys.stdout.flush()
        if refusal is None:
            sys.stdin.read()


if __name__ == "__main__":
    _keep(int(sys.argv[1]), sys.argv[2:])
