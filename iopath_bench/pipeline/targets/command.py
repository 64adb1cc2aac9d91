"""`watch`: a job that iopath starts or that is already running, observed and never steered."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

import psutil
from msgspec.structs import replace

from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.pipeline.experiment import Experiment, Target
from iopath_bench.pipeline.judge.diagnosis import reads_in_flight
from iopath_bench.pipeline.measure.launching import job_name, launched
from iopath_bench.pipeline.measure.observer import Observer
from iopath_bench.pipeline.measure.reports import ProbeServer
from iopath_bench.pipeline.messages import TimeReads
from iopath_bench.pipeline.record.feed import MORE_READERS
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.serving import Publish
from iopath_bench.pipeline.targets import user_job
from iopath_bench.system.run import Listener, recording
from iopath_bench.system.sampling.sampler import Sampler

_SAVE_EVERY_S = 300
_MAX_READERS = 32
_STALL_TIMEOUT_S, _REPORT_TIMEOUT_S = 10, 60  # the job's exit code is waiting


@dataclass
class CommandTarget(Target):
    experiment: Experiment
    name: str
    pid: int
    has_ended: Callable[[float], bool]
    """It waits for up to the given time."""
    publish: Publish | None
    exit_code: Callable[[], int | None] | None = None
    """For a job that iopath started."""
    probes: ProbeServer | None = None
    _observer: Observer = field(init=False)

    def measure(self) -> None:
        experiment, run = self.experiment, self.experiment.run
        settings, sampler = experiment.profile.watch, Sampler(run.now, "job")
        is_launched = self.exit_code is not None
        run.record.feed = JobFeed(
            name=self.name, consumer="cpu", starved_is_estimate=True, is_launched=is_launched
        )
        end_s, save_at_s, publish_at_s = settings.duration_s or math.inf, _SAVE_EVERY_S, 0.0

        def judge(*, save: bool) -> None:
            user_job.add_observations(experiment, self._observer)
            run.record.timeline = sampler.timeline()
            run.record.volume = self._observer.volume() or run.record.volume
            experiment.update(exit_code=self.exit_code and self.exit_code())
            experiment.judge(save=save)

        def is_over(after_s: float) -> bool:
            nonlocal save_at_s, publish_at_s
            if self.publish and run.now() >= publish_at_s:
                publish_at_s = run.now() + settings.serve_every_s
                judge(save=False)
                self.publish(run.record)
            # A job's end can take iopath with it, as when Slurm's time is up.
            if run.now() >= save_at_s:
                save_at_s += _SAVE_EVERY_S
                judge(save=True)
            return self.has_ended(max(0, min(after_s, end_s - run.now()))) or run.now() >= end_s

        sampler.follow_process(self.pid)
        self._observer = Observer(
            sampler, self.probes, experiment.machine, settings, run.clock_origin_s
        )
        try:
            with self._observer:
                sampler.run(is_over)
        finally:
            judge(save=False)

    def storage_trial(self) -> TimeReads | None:
        """Only once the job has exited: it would slow the probes, and they it."""
        experiment, feed = self.experiment, user_job.job_feed(self.experiment)
        # After a signal, someone is waiting for iopath to go too.
        has_exited = feed.exit_code is not None and feed.exit_code >= 0
        is_allowed = has_exited and experiment.profile.watch.probe_storage
        if not (is_allowed and experiment.diagnosis().needs_storage_probe):
            return None
        experiment.run.checkpoint()
        experiment.stall_timeout_s = _STALL_TIMEOUT_S
        if (files := user_job.files_waited_for(experiment, self._observer)) is None:
            return None
        readers = min(round(reads_in_flight(feed)), _MAX_READERS, len(files.paths) // MORE_READERS)
        return user_job.reads_of(experiment, files, readers, cache=None)


def watch_command(
    command: Sequence[str],
    profile: Profile,
    listener: Listener,
    publish: Publish | None,
    output_to_stderr: bool,
) -> Record:
    """This thread only minds the job. Whatever fails or hangs in the watching cannot touch it."""
    record, ended, probes = Future[Record](), threading.Event(), None
    with suppress(OSError):  # it can still be watched from outside
        probes = ProbeServer()
    began_s = time.monotonic()

    def exit_code() -> int | None:
        return job.returncode if ended.is_set() else None

    def watch() -> None:
        try:
            with recording("watch", profile.watch, listener, began_s=began_s) as run:
                experiment, name = Experiment(run, profile), job_name(command)
                experiment.carry_out(
                    CommandTarget(experiment, name, job.pid, ended.wait, publish, exit_code, probes)
                )
            record.set_result(run.record)
        except BaseException as error:
            if probes:
                probes.close()
            record.set_exception(error)

    address = probes.address if probes else None
    with launched(command, address, output_to_stderr=output_to_stderr) as (job, wait):
        with suppress(RuntimeError):  # no thread is to be had
            threading.Thread(target=watch, name="watch", daemon=True).start()
        listener.job_ended(wait())
    ended.set()
    try:
        result = record.result(_REPORT_TIMEOUT_S)
    except TimeoutError:
        raise MeasurementError(
            "the job has ended, but iopath's sampling hung, perhaps on a lost GPU or mount."
        ) from None
    assert isinstance(result.feed, JobFeed)
    result.feed = replace(result.feed, exit_code=job.returncode)
    return result


def watch_process(
    pid: int, profile: Profile, listener: Listener, publish: Publish | None
) -> Record:
    def has_ended(after_s: float) -> bool:
        time.sleep(after_s)
        with suppress(psutil.Error):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    command = None
    with suppress(psutil.Error, ValueError, OverflowError):
        process = psutil.Process(pid)
        command = [process.name(), *process.cmdline()[1:]]
    if command is None or has_ended(0):
        raise InputError(f"there is no process {pid} to watch.", "find it with `pgrep -af python`.")
    with recording("watch", profile.watch, listener) as run:
        until = "" if profile.watch.duration_s else " until it ends, or until Ctrl-C"
        run.progress(f"watching process {pid}{until}")
        experiment, name = Experiment(run, profile), job_name(command, f"/proc/{pid}/cwd")
        experiment.carry_out(CommandTarget(experiment, name, pid, has_ended, publish))
    return run.record
