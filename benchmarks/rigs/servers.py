"""Real servers, on loopback, for the length of one test or benchmark."""

import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress
from unittest import SkipTest

from benchmarks.rigs.running import PROJECT, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def program(*names):
    """The first of its names that is installed."""
    for name in names:
        if path := shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin"):
            return path
    raise SkipTest(f"needs {names[0]}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch(port, path):
    """`None` while it does not answer."""
    with suppress(OSError), _DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=10) as reply:
        return reply.read().decode()
    return None


@contextmanager
def running(*command, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **quiet | options)
    try:
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(15)
        process.kill()
        process.wait()


@contextmanager
def chat_server():
    """Yields the address of a mock of OpenAI's chat API."""
    with running(sys.executable, PROJECT / "benchmarks/rigs/chat_mock.py", port := free_port()):
        assert wait_until(lambda: fetch(port, "/v1/models"))
        yield f"http://127.0.0.1:{port}/v1"
