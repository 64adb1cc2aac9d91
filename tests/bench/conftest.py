"""Two stand-ins for a fresh Python, which takes seconds to import PyTorch.

`scripted` answers each job as a test says. `forked` runs the real worker, in a fork of a process
that has imported PyTorch once.
"""

import multiprocessing
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from iopath_bench.bench import runner
from iopath_bench.bench.messages import Hardware, Survey
from iopath_bench.process import worker
from tests.support import forked_workers


@pytest.fixture
def scripted(monkeypatch):
    """Takes a generator of a job's messages. It returns the list of jobs, as it grows."""

    def install(script, **hardware):
        jobs = []

        def run_worker(job, *, on_result=None, **_):
            if isinstance(job, Survey):
                return [Hardware(**hardware)]
            jobs.append(job)
            for message in script(job):
                on_result(message)
            return []

        monkeypatch.setattr(runner, "run_worker", run_worker)
        monkeypatch.setattr(runner, "has_gpu", lambda _machine: False)
        return jobs

    return install


@pytest.fixture
def forked(monkeypatch):
    """Its `planted` is code to run at the start of each worker."""
    context, options = multiprocessing.get_context("forkserver"), SimpleNamespace(planted="")
    context.set_forkserver_preload(["tests.bench.preloaded"])

    @contextmanager
    def child(command, *, env, **_):
        process = context.Process(target=forked_workers.run, args=(command, env, options.planted))
        process.start()
        try:
            yield forked_workers.AsPopen(process)
        finally:
            process.kill()
            process.join()

    monkeypatch.setattr(worker, "child", child)
    return options
