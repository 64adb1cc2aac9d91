"""Does all that a job may do to its descriptors and signals, and prints what went wrong."""

import contextlib
import functools
import os
import signal
import socket
import time
from pathlib import Path

from torch.utils.data import DataLoader


def train():
    for _ in DataLoader(range(5)):
        time.sleep(0.03)


def sockets():
    links = {}
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            links[int(name)] = os.readlink(f"/proc/self/fd/{name}")
    return [number for number, link in links.items() if number > 2 and link.startswith("socket:")]


def reuse_descriptors_for_files(below):
    os.closerange(3, below)
    files = [os.open(f"out{n}.txt", os.O_WRONLY | os.O_CREAT) for n in range(4)]
    time.sleep(0.3)
    assert files == [3, 4, 5, 6]
    for file in files:
        os.write(file, b"result")
        os.close(file)


def take_over_every_socket():
    taken = sockets()
    ours, theirs = socket.socketpair()
    for number in taken:
        os.dup2(ours.fileno(), number)
    if (child := os.fork()) == 0:
        os._exit(not set(taken) <= set(sockets()))
    time.sleep(0.3)
    assert os.waitpid(child, 0)[1] == 0
    assert all(map(os.get_blocking, taken))
    with contextlib.suppress(BlockingIOError):
        print("received", theirs.recv(100, socket.MSG_DONTWAIT))


def expire(why, *_):
    raise TimeoutError(why)


def expire_once(number, frame):
    signal.signal(number, signal.SIG_DFL)
    del number, frame
    raise TimeoutError


def time_out(handler):
    for _ in range(150):
        batches = iter(DataLoader(range(10**9)))
        signal.signal(signal.SIGALRM, handler)
        with contextlib.suppress(TimeoutError, KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            for _ in batches:
                if signal.getitimer(signal.ITIMER_REAL)[0] == 0:
                    time.sleep(0.05)  # for the handler, which is due
                    print("lost")
                    break


def main():
    for misdeed in (
        functools.partial(reuse_descriptors_for_files, 256),
        functools.partial(reuse_descriptors_for_files, 4096),
        take_over_every_socket,
    ):
        train()
        misdeed()
    assert [path.read_text() for path in Path().glob("out?.txt")] == ["result"] * 4
    next(iter(DataLoader([0] * 3, batch_size=3)))
    time.sleep(0.3)
    for handler in (functools.partial(expire, "slow"), expire_once, signal.default_int_handler):
        time_out(handler)
    print("done")
