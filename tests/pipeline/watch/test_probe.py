"""Ways in which code inside a job could harm it."""

import dataclasses
import inspect
import itertools
import signal
import sys
import weakref
from contextlib import closing
from types import SimpleNamespace

import pytest

from iopath_bench.pipeline.measure.reports import ProbeServer
from iopath_bench.pipeline.probe.batches import SampleCounter
from iopath_bench.pipeline.probe.reporter import Reporter
from iopath_bench.pipeline.probe.timing import Loop, Timer
from iopath_bench.pipeline.probe.wrapping import observe, quietly

REPLACES_ITSELF = """
import importlib, os, sys, time
module = importlib.import_module("_iopath_probe.reporter")
reporter = module.reporter_for(os.environ["IOPATH_WATCH"])
facts = {"framework": None, "name": sys.argv[1], "batch_size": 1, "workers": 0}
for _ in range(6):
    reporter.begin("fetch", reporter.number_of(facts), None)(None, None)
while reporter.calls:
    time.sleep(0.02)
reporter._sending.acquire(), reporter._sending.release()
if sys.argv[1] == "first":
    os.execv(sys.executable, [sys.executable, __file__, "second"])
"""
COLLECTS_THREAD_LOCALS = """
import faulthandler, gc, importlib, os, threading, time
reporter = importlib.import_module("_iopath_probe.reporter")
reporter._MEAN_PERIOD_S = 0.001
reporter.reporter_for(os.environ["IOPATH_WATCH"]).start()
faulthandler.dump_traceback_later(120, exit=True)
gc.set_threshold(20)

def deep(depth):
    if depth:
        return deep(depth - 1)
    cycle = [threading.local()]
    cycle.append(cycle)
    del cycle
    time.sleep(0.002)

for _ in range(300):
    deep(60)
assert gc.isenabled()
"""


def test_looking_at_frames_cannot_deadlock_the_collector(iopath):
    assert iopath("watch", sys.executable, "-c", COLLECTS_THREAD_LOCALS).code == 0


def test_an_observed_function_shows_its_own_parameters():
    def save(obj, f, *, protocol=2):
        pass

    module = SimpleNamespace(save=save)
    observe(module, "save", lambda *_: None)
    assert inspect.getfullargspec(module.save) == inspect.getfullargspec(save)


def test_only_an_error_from_the_jobs_signal_handler_gets_through():
    def time_is_up(*_):
        raise TimeoutError

    assert quietly(time_is_up) is None
    before = signal.signal(signal.SIGUSR1, time_is_up)
    try:
        with pytest.raises(TimeoutError):
            quietly(signal.raise_signal, signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)


class Loader:
    def __next__(self):
        return "batch"


@pytest.mark.parametrize("kind", [TimeoutError, OSError, KeyboardInterrupt, SystemExit])
def test_an_error_that_lands_on_any_line_of_the_probe_reaches_the_job(kind, monkeypatch):
    """A trace function that raises stands for every signal handler, and for another thread."""
    monkeypatch.setattr(Loader, "__next__", Loader.__next__)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())

    def prepare(_loader):
        loop = Loop(reporter.number_of({}), SampleCounter(1))
        return Timer(reporter, "fetch", loop) if reporter.is_listening() else None

    def trace(frame, event, _argument):
        if event == "line" and frame.f_code.co_name != "_start_thread" and next(lines) == target:
            del frame
            raise kind
        return trace

    observe(Loader, "__next__", prepare)
    with closing(ProbeServer()) as server:
        reporter, tracer = Reporter(server.address), sys.gettrace()
        for target in itertools.count():
            lines, raised = itertools.count(), None
            try:
                sys.settrace(trace)
                next(Loader())
            except BaseException as error:
                raised = type(error)
            finally:
                sys.settrace(tracer)
            assert reporter.doing is None  # or it would report a wait that never ends
            if next(lines) <= target:
                break
            assert raised is kind
        reporter.stop()
    assert target > 40
    assert signal.pthread_sigmask(signal.SIG_BLOCK, ()) == mask


def test_an_error_that_cannot_be_changed_passes_through():
    @dataclasses.dataclass(frozen=True)
    class FrozenError(Exception):
        pass

    def fail():
        raise FrozenError

    observe(owner := SimpleNamespace(fail=fail), "fail", lambda: None)
    with pytest.raises(FrozenError):
        owner.fail()


def test_the_probes_own_error_keeps_no_batch_alive():
    batch = Loader()
    alive = weakref.ref(batch)
    assert quietly(lambda batch: batch.shape, batch) is None
    del batch
    assert alive() is None


def test_a_job_reports_again_after_exec(iopath):
    (iopath.folder / "job.py").write_text(REPLACES_ITSELF)
    outcome = iopath("watch", "--json", sys.executable, "job.py", "first")
    assert outcome.record["feed"]["ranks"][0]["training"]["loader"]["name"] == "second"
