import gc
import os
import signal
import uuid

import pytest
from hypothesis import settings

from benchmarks.rigs.images import write_images
from benchmarks.rigs.running import MARK, Iopath, marked_processes
from iopath_bench.system import gpu
from tests.support.in_process import cli  # noqa: F401 (a fixture)

gc.set_threshold(50_000)  # the frameworks load a third sooner
# A background job ignores SIGINT, and nohup SIGHUP. So would each command that a test must stop.
for number in (signal.SIGINT, signal.SIGHUP):
    signal.signal(number, signal.default_int_handler)
if "PYTEST_XDIST_WORKER" in os.environ:  # threads that spin would take the other tests' cores
    os.environ["OMP_WAIT_POLICY"] = "passive"
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu.cards():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture(scope="session", autouse=True)
def own_state(tmp_path_factory):
    """Runs that share a state folder take turns, and a module's fixture must wait for no other."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test reads or writes the real cache, state or temporary folders."""
    for variable in ("XDG_CACHE_HOME", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable.lower()))
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.delenv("IOPATH_DEBUG", raising=False)


@pytest.fixture
def iopath(tmp_path):
    """Runs the real command, and fails the test if it leaves a process behind."""
    mark = uuid.uuid4().hex
    yield Iopath(tmp_path, {MARK: mark})
    left = marked_processes(mark, wait_s=10)
    for process in left:
        process.kill()
    assert not left


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"), 96)
