import subprocess
import sys
import time

import pytest

from iopath_bench.process.children import child
from iopath_bench.system.sampling.loader_workers import LoaderWorkers
from iopath_bench.system.sampling.process_tree import ProcessTree
from iopath_bench.system.sampling.processes import Usage

FAMILY = """
import os, sys, time
if os.fork() == 0:
    open("/dev/zero", "rb", buffering=0).read(200_000_000)
    while time.process_time() < 0.5:
        pass
    input("read\\n")
    os._exit(0)
os.wait()
input("reaped\\n")
"""


def test_a_reaped_child_is_counted_once():
    tree, usage = ProcessTree(), Usage()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-u", "-c", FAMILY], **pipes) as family:
        for _ in ("read", "reaped"):
            family.stdout.readline()
            usage.add(tree.read(family.pid))
            assert usage.sample(0).job_requested_bytes == pytest.approx(200_000_000, rel=0.05)
            assert 0.45 < usage.sample(0).job_cpu_s < 0.95
            family.stdin.write(b"\n")


POOL_IN_A_PINNED_WORKER = """
import hashlib, os, threading
if os.fork() == 0:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    for _ in range(6):
        threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha1", b"", b"", 10**9)).start()
    print(flush=True)
else:
    os.wait()
"""


def test_a_forked_workers_threads_and_cpus_are_seen():
    tree, workers = ProcessTree(), LoaderWorkers()
    with child([sys.executable, "-c", POOL_IN_A_PINNED_WORKER], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        for _ in range(2):
            time.sleep(0.5)
            workers.update([process for process in tree.read(job.pid) if process.is_forked])
    assert (workers.started, workers.most_busy_threads, workers.fewest_cpus) == (1, 6, 1)
