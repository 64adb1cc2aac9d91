import ctypes
import os
from pathlib import Path

import pytest

from benchmarks.rigs.running import QUICK
from iopath_bench.process.memfd import memfd_create


@pytest.mark.parametrize(("has_new_glibc", "place"), [(True, "/memfd:job"), (False, "/dev/shm/")])
def test_a_python_without_memfd_create_still_gets_one(monkeypatch, has_new_glibc, place):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    if not has_new_glibc:
        monkeypatch.setattr(ctypes, "CDLL", lambda *_, **__: object())
    with open(memfd_create("job"), "wb", buffering=0) as file:
        file.write(b"kept")
        path = Path(f"/proc/self/fd/{file.fileno()}")
        assert (path.read_bytes(), os.get_inheritable(file.fileno())) == (b"kept", False)
        assert str(path.readlink()).startswith(place)


def test_an_audit_runs_on_such_a_python(iopath):
    iopath.plant("import os\nvars(os).pop('memfd_create', None)")
    record = iopath("audit", "--profile", QUICK, "--skip=feed", "--json").record
    assert record["storage"][0]["read_bytes_per_s"] > 0
