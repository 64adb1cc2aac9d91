"""Watches a job: one that iopath starts, or one that is already running."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress

import psutil
from msgspec.structs import replace

from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.pipeline.measure.launching import job_name, launched
from iopath_bench.pipeline.measure.observer import Observer
from iopath_bench.pipeline.measure.reports import ProbeServer
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.watch.diagnosis import Diagnosis
from iopath_bench.pipeline.watch.serving import Publish
from iopath_bench.system.run import Listener, Run, recording
from iopath_bench.system.sampling.sampler import Sampler

_SAVE_EVERY_S = 300
_LAST_WORDS_S = 60


def watch_command(
    command: Sequence[str],
    profile: Profile,
    listener: Listener,
    publish: Publish | None,
    output_to_stderr: bool,
) -> Record:
    """This thread only minds the job. Whatever fails or hangs in the watching cannot touch it."""
    record, ended = Future[Record](), threading.Event()
    inbox = None
    with suppress(OSError):  # it can still be watched from outside
        inbox = ProbeServer()
    began_s = time.monotonic()

    def watch() -> None:
        try:
            with recording("watch", profile.watch, listener, began_s=began_s) as run:
                diagnosis = _diagnosis(run, job_name(command), profile, is_launched=True)
                _follow(run, diagnosis, job.pid, inbox, profile, publish, ended.wait)
                if ended.is_set():
                    diagnosis.feed = replace(diagnosis.feed, exit_code=job.returncode)
                    diagnosis.judge()
                    if job.returncode >= 0:  # after a signal, someone is waiting for it to go
                        diagnosis.probe_storage()
            record.set_result(run.record)
        except BaseException as error:
            if inbox:
                inbox.close()
            record.set_exception(error)

    address = inbox.address if inbox else None
    with launched(command, address, output_to_stderr=output_to_stderr) as job:
        with suppress(RuntimeError):  # no thread is to be had
            threading.Thread(target=watch, name="watch", daemon=True).start()
        job.wait()
        listener.job_ended(job.returncode)
    ended.set()
    try:
        result = record.result(_LAST_WORDS_S)
    except TimeoutError:
        raise MeasurementError("the watching hung, perhaps on a lost GPU or mount.") from None
    assert isinstance(result.feed, JobFeed)
    result.feed = replace(result.feed, exit_code=job.returncode)
    return result


def watch_process(
    pid: int, profile: Profile, listener: Listener, publish: Publish | None
) -> Record:
    try:
        process = psutil.Process(pid)
        command = [process.name(), *process.cmdline()[1:]]
        is_a_process = process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, ValueError, OverflowError):
        is_a_process = False
    if not is_a_process:
        raise InputError(f"there is no process {pid} to watch.", "find it with `pgrep -af python`.")

    def has_ended(after_s: float) -> bool:
        time.sleep(after_s)
        with suppress(psutil.Error):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    with recording("watch", profile.watch, listener) as run:
        until = "" if profile.watch.duration_s else " until it ends, or until Ctrl-C"
        run.progress(f"watching process {pid}{until}")
        name = job_name(command, f"/proc/{pid}/cwd")
        diagnosis = _diagnosis(run, name, profile, is_launched=False)
        _follow(run, diagnosis, pid, None, profile, publish, has_ended)
    return run.record


def _diagnosis(run: Run, name: str, profile: Profile, *, is_launched: bool) -> Diagnosis:
    feed = JobFeed(name=name, consumer="cpu", starved_is_estimate=True, is_launched=is_launched)
    return Diagnosis(run, feed, profile)


def _follow(
    run: Run,
    diagnosis: Diagnosis,
    pid: int,
    inbox: ProbeServer | None,
    profile: Profile,
    publish: Publish | None,
    has_ended: Callable[[float], bool],
) -> None:
    assert run.record.machine is not None
    sampler = Sampler(run.now, "job")
    sampler.follow_process(pid)
    observer = Observer(sampler, inbox, run.record.machine, profile.watch, run.clock_origin_s)
    end_s, save_at_s = profile.watch.duration_s or float("inf"), _SAVE_EVERY_S
    publish_at_s = 0.0

    def is_over(after_s: float) -> bool:
        nonlocal save_at_s, publish_at_s
        if publish and run.now() >= publish_at_s:
            publish_at_s = run.now() + profile.watch.serve_every_s
            diagnosis.take(sampler, observer)
            publish(run.record)
        # A job's end can take iopath with it, as when Slurm's time is up.
        if run.now() >= save_at_s:
            save_at_s += _SAVE_EVERY_S
            diagnosis.take(sampler, observer)
            run.checkpoint()
        return has_ended(max(0, min(after_s, end_s - run.now()))) or run.now() >= end_s

    try:
        with observer:
            sampler.run(is_over)
    finally:
        diagnosis.take(sampler, observer)
