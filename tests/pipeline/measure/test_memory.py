import subprocess
import sys

import pytest

from iopath_bench.pipeline.measure.memory import WorkerMemory
from iopath_bench.process.children import child

FORKED_WORKER = """
import os
inherited = bytearray(b"x") * 200_000_000
if os.fork():
    os.wait()
else:
    input(f"{os.getpid()}\\n")
    leaked = b"x" * 50_000_000
    input("leaked\\n")
    inherited[::4096] = bytes(len(inherited[::4096]))
    input("copied\\n")
"""


def test_a_leak_shows_at_once_and_copied_pages_at_the_next_walk():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with child([sys.executable, "-u", "-c", FORKED_WORKER], **pipes) as job:
        memory, pid = WorkerMemory(), int(job.stdout.readline())
        sizes = [memory.read(0, [pid])[pid]]
        for time_s in (0, 10**6):
            job.stdin.write(b"\n")
            job.stdout.readline()
            sizes.append(memory.read(time_s, [pid])[pid])
    assert sizes == pytest.approx([100e6, 150e6, 250e6], abs=15e6)
