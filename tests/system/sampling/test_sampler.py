import itertools
import os
import subprocess
import sys
from collections import namedtuple
from unittest.mock import Mock

import pytest

from benchmarks.rigs.running import wait_until
from iopath_bench.process.children import child
from iopath_bench.system.sampling import node
from iopath_bench.system.sampling.sampler import Sampler

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
FAMILY = """
import os, time
if os.fork() == 0:
    zeros = open("/dev/zero", "rb", buffering=0)
    for _ in range(200):
        zeros.read(1_000_000)
    while time.process_time() < 0.3:
        pass
    input("read\\n")
    os._exit(0)
os.wait()
input("reaped\\n")
"""
POOL_IN_A_PINNED_WORKER = """
import os, threading, time
def work():
    while time.thread_time() < 0.02:
        pass
    done.wait()
    time.sleep(999)
if os.fork() == 0:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    input("pinned\\n")
    done = threading.Barrier(7)
    for _ in range(6):
        threading.Thread(target=work).start()
    done.wait()
    input("worked\\n")
os.wait()
"""


@pytest.fixture
def sampler():
    return Sampler(itertools.count().__next__)


def test_a_reaped_child_is_counted_once(sampler):
    sampler.read()
    with subprocess.Popen([sys.executable, "-u", "-c", FAMILY], **PIPES) as family:
        sampler.follow_process(family.pid)
        hosts = []
        for _ in ("read", "reaped"):
            family.stdout.readline()
            hosts.append(sampler.read().host)
            family.stdin.write(b"\n")
    read, reaped = hosts
    assert read.job_requested_bytes == pytest.approx(200_000_000, rel=0.05)
    assert read.job_cpu_s > 0.25
    assert reaped.since(read)["job_requested_bytes"] < 1000
    assert reaped.since(read)["job_cpu_s"] < 0.2


def test_a_forked_workers_threads_and_cpus_are_seen(sampler):
    with child([sys.executable, "-u", "-c", POOL_IN_A_PINNED_WORKER], **PIPES) as job:
        job.stdout.readline()
        sampler.follow_process(job.pid)
        before = sampler.read()
        job.stdin.write(b"\n")
        job.stdout.readline()
        host = sampler.read().host
    assert before.host.job_cpu_s == 0  # what it used before it was followed is not its rate
    assert list(before.workers.values()) == [job.pid]
    assert (host.workers_started, host.fewest_worker_cpus) == (1, 1)
    assert host.busy_worker_threads >= 6


def test_an_error_in_its_thread_is_not_lost(sampler, monkeypatch):
    asked = []
    monkeypatch.setattr(node, "cpu_times", lambda: asked.append(True) or 1 / 0)
    with pytest.raises(ZeroDivisionError), sampler:
        wait_until(lambda: asked)


Cpu = namedtuple("Cpu", "user nice system irq softirq steal idle", defaults=[0] * 7)


def test_cpus_keep_their_numbers_when_some_are_offline(monkeypatch):
    monkeypatch.setattr("psutil.cpu_times", lambda percpu: [Cpu(user=1), Cpu(user=5, steal=2)])
    monkeypatch.setattr(node.attributes, "read_cpu_list", lambda _: [0, 4])
    monkeypatch.setattr(node, "_cpu_numbers", node._cpu_numbers.__wrapped__)
    use = node.cpu_use({0: Cpu(), 4: Cpu()}, node.cpu_times(), [4])
    assert use == {"busy_cpu_s": 7, "stolen_cpu_s": 2}


def test_a_sandboxs_zeros_are_not_taken_for_idle_cpus():
    assert node.cpu_use({0: Cpu()}, {0: Cpu()}, [0]) == {}


def test_what_a_sandbox_hides_is_null(monkeypatch):
    monkeypatch.setattr("psutil.cpu_times", Mock(side_effect=FileNotFoundError))
    monkeypatch.setattr("psutil.disk_io_counters", Mock(side_effect=ValueError))
    sampler = Sampler(itertools.count().__next__, "job")
    sampler.follow_process(os.getpid())
    reading = sampler.read()
    assert (reading.host.busy_cpu_s, reading.disks) == (None, [])
