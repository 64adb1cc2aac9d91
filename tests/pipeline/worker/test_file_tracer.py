import builtins
import io
import os
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from iopath_bench.pipeline.worker.file_tracer import Mode, start_tracer


@pytest.fixture
def evicted(monkeypatch):
    names = []

    def evict(descriptor, *_):
        names.append(Path(os.readlink(f"/proc/self/fd/{descriptor}")).name)

    monkeypatch.setattr(os, "posix_fadvise", evict)
    return names


@pytest.fixture
def tracer(tmp_path, monkeypatch):
    for module in (builtins, io):
        monkeypatch.setattr(module, "open", module.open)
    monkeypatch.setitem(sys.modules, "cv2", SimpleNamespace(imread=os.path.getsize))
    for name in ("torchvision.io", "torchvision.io.image"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.chdir(tmp_path)
    for name in ("a b", "caf\udce9"):
        Path(name).write_text("sample")
    return start_tracer()


def names(files):
    return sorted(Path(file.path).name for file in files)


def test_what_python_and_opencv_read_is_seen_also_in_a_forked_worker(tracer):
    tracer.mode = Mode.LOG
    assert sys.modules["cv2"].imread("a b") == 6
    if not (worker := os.fork()):
        os._exit(Path("caf\udce9").read_text() != "sample")
    assert os.waitpid(worker, 0)[1] == 0
    Path("written").write_text("a log")
    for path in ("/proc/self/stat", os.__file__):
        Path(path).read_text()
    assert names(tracer.seen(samples=2).opens) == ["a b", "caf\udce9"]


def test_only_what_the_loader_reads_is_evicted_and_only_when_asked(tracer, evicted):
    Path("a b").read_text()
    tracer.mode = Mode.EVICT
    Path("caf\udce9").read_text()
    Path("written").write_text("a log")
    for path in (os.__file__, os.devnull):
        Path(path).read_text()
    tracer.is_in_step = True
    Path("a b").read_text()
    assert evicted == ["caf\udce9"]


def test_a_file_that_stays_open_is_evicted_as_each_epoch_begins(tracer, evicted):
    with Path("a b").open():
        tracer.find_held_files()
    tracer.begin_epoch()
    assert evicted == []
    tracer.mode = Mode.EVICT
    tracer.begin_epoch()
    assert "a b" in evicted


def test_open_still_behaves_as_a_built_in(tracer):
    class Dataset:
        opener = open

    tracer.mode = Mode.EVICT | Mode.LOG
    with Dataset().opener("a b") as file:
        assert file.read() == "sample"
    assert pickle.loads(pickle.dumps(open)) is open
    with pytest.raises(FileNotFoundError):
        Path("absent").read_text()


@pytest.mark.parametrize(
    ("path", "is_data"),
    [
        ("/usr/lib64/gconv/gconv-modules.cache", False),
        ("/var/lib/sss/mc/passwd", False),
        ("/data/train.lmdb", True),
    ],
)
def test_what_the_c_library_maps_is_not_taken_for_the_dataset(tracer, monkeypatch, path, is_data):
    status, maps = os.stat("a b"), [SimpleNamespace(path=path, perms="r--s")]
    with monkeypatch.context() as patch:
        patch.setattr(psutil.Process, "memory_maps", lambda *_, **__: maps)
        patch.setattr(os, "stat", lambda *_, **__: status)
        tracer.find_held_files()
    assert bool(tracer.seen(samples=1).mapped) == is_data
