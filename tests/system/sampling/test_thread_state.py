"""A wait for a file's server is not always state D.

Lustre waits with `wait_event_idle`, which is TASK_IDLE and shows as I: see `cl_sync_io_wait` in
lustre/obdclass/cl_io.c. BeeGFS waits in TASK_INTERRUPTIBLE, which shows as S: see `SocketTk_poll`
in client_module/source/common/toolkit/SocketTk.c.
"""

import os
import platform
from types import SimpleNamespace

import pytest

from iopath_bench.system.sampling import thread_state

READ, OPEN, FUTEX = {"x86_64": (0, 257, 202), "aarch64": (63, 56, 98)}[platform.machine()]


@pytest.mark.parametrize(
    ("letter", "function", "call", "target", "waits_for_a_file"),
    [
        ("I", "cl_sync_io_wait", READ, "file", True),
        ("I", "ptlrpc_set_wait", OPEN, "file", True),
        ("I", "0", None, "file", True),
        ("S", "wait_woken", READ, "file", True),
        ("S", "wait_woken", -1, "file", True),
        ("S", "SocketTk_poll", READ, "file", True),
        ("S", "SocketTk_poll", None, "file", True),
        ("S", "wait_woken", READ, "device", False),
        ("S", "wait_woken", None, "file", False),
        ("S", "0", READ, "pipe", False),
        ("S", "pipe_read", READ, "file", False),  # a named pipe has a path too
        ("S", "wait_for_partner", OPEN, "file", False),
        ("S", "futex_wait", FUTEX, "file", False),
        ("D", "folio_wait_bit_common", READ, "file", True),
        ("D", "rwsem_down_read_slowpath", -1, "file", False),
    ],
)
def test_what_counts_as_a_wait_for_storage(
    monkeypatch, letter, function, call, target, waits_for_a_file
):
    """With no `call`, as for one who may not read it."""
    pipe = os.pipe()
    opened = {"file": os.open(__file__, 0), "device": os.open(os.devnull, 0), "pipe": pipe[0]}
    files = {
        "stat": f"1 (python) {letter} 1",
        "wchan": function,
        "syscall": None if call is None else f"{call} {opened[target]:#x} 0x0",
    }
    reader = SimpleNamespace(read=lambda path: files[os.path.basename(path)])
    monkeypatch.setattr(thread_state, "attributes", reader)
    state, path = thread_state.thread_state(os.getpid(), os.getpid())
    for descriptor in (*opened.values(), pipe[1]):
        os.close(descriptor)
    assert state == ("asleep" if not waits_for_a_file else "opening" if call == OPEN else "blocked")
    assert path == (os.path.realpath(__file__) if waits_for_a_file and call == READ else None)
