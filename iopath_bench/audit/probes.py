"""What each probe runs. Its record reaches the audit through the listener."""

import os
from pathlib import Path

from iopath_bench.audit.messages import Checkpoint, RunProbe
from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record import Record
from iopath_bench.pcie.command import check_links
from iopath_bench.pipeline.command import saturate
from iopath_bench.process.channel import Channel
from iopath_bench.process.scratch import default_scratch
from iopath_bench.storage.command import storage as measure_storage
from iopath_bench.system import gpu
from iopath_bench.system.gpu.error_log import read_errors
from iopath_bench.system.host import read_host
from iopath_bench.system.machine import read_machine
from iopath_bench.system.record.gpu import GpuDriver
from iopath_bench.system.run import Listener, recording


class _Relay(Listener):
    def __init__(self, channel: Channel, clock_origin_s: float) -> None:
        self._channel, self.clock_origin_s = channel, clock_origin_s

    def progress(self, doing: str, detail: str = "") -> None:
        self._channel.progress(doing, detail)

    def checkpoint(self, record: Record) -> None:
        self._channel.send(Checkpoint(record))


def run_probe(job: RunProbe, channel: Channel) -> None:
    os.environ[gpu.TIMEOUT_VARIABLE] = str(job.profile.audit.timeouts_s.gpus)
    if not job.asks_driver:
        os.environ[gpu.OFF_SWITCH] = "1"
    probe = {one.__name__: one for one in (host, gpus, links, copy, storage, feed)}[job.probe]
    probe(job.profile, _Relay(channel, job.clock_origin_s))


def host(_: Profile, listener: Listener) -> None:
    listener.progress("reading the host's set-up")
    with recording("audit", {}, listener, asks_driver=False) as run:
        run.record.host = read_host()


def gpus(_: Profile, listener: Listener) -> None:
    listener.progress("asking the GPUs' driver")
    with recording("audit", {}, listener, asks_driver=False) as run:
        run.record.gpu_driver = GpuDriver(xids=(xids := read_errors()))
        run.checkpoint()  # if the driver now hangs, its log may say why
        run.record.machine, run.record.gpu_driver = read_machine(), gpu.read_health(xids)


def links(profile: Profile, listener: Listener) -> None:
    listener.progress("reading the PCIe links")
    check_links(under_load=False, profile=profile, listener=listener)


def copy(profile: Profile, listener: Listener) -> None:
    listener.progress("copying to each GPU")
    check_links(under_load=True, profile=profile, listener=listener)


def storage(profile: Profile, listener: Listener) -> None:
    listener.progress("opening the scratch folder")
    measure_storage(_scratch(profile), profile=profile, listener=listener)


def feed(profile: Profile, listener: Listener) -> None:
    listener.progress("preparing to feed a model")
    has_had_fio = profile.audit.checks.storage != "off"
    changes: dict[str, object] = {"fio": False if has_had_fio else None}
    if profile.saturate.workload is None:
        changes["scratch"] = str(_scratch(profile))
    saturate(profile=load_profile(profile, saturate=changes), listener=listener)


def _scratch(profile: Profile) -> Path:
    """One that was named is never made: a mount that is missing must not be checked as /."""
    named = profile.audit.scratch or profile.saturate.scratch
    folder = Path(named).expanduser() if named else default_scratch()
    try:
        if not named:
            folder.mkdir(parents=True, exist_ok=True)
        folder.stat()
    except OSError as error:
        raise MeasurementError(
            f"cannot use {folder}: {error.strerror}.",
            "check that it is mounted, or give --scratch another folder on that storage.",
        ) from error
    return folder
