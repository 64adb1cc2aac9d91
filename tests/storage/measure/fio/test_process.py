"""The time that fio takes to write a few files decides how many more it is given."""

import subprocess
import time

from iopath_bench.process import children


def test_the_end_of_a_child_is_seen_without_waiting_for_a_poll(monkeypatch):
    monkeypatch.setattr(children, "_POLL_S", 40)
    deadline = time.monotonic() + 30
    command = ["sh", "-c", "echo done; exec >&-; sleep 0.1"]
    with children.child(command, stdout=subprocess.PIPE) as process:
        lines = list(children.lines_from(process.stdout.fileno(), process, lambda: deadline))
        assert (lines, process.returncode) == ([b"done"], 0)
