"""Reads the links from sysfs: at rest, while copying to each GPU in turn, and over time."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.findings import not_measured
from iopath_bench.pcie.devices import is_training_gpu
from iopath_bench.pcie.measure.live import LinkObserver
from iopath_bench.pcie.measure.sysfs import find_root
from iopath_bench.pcie.messages import CopyDone, Copying, LoadGpus
from iopath_bench.pcie.record import GpuCopy, PciTree
from iopath_bench.pcie.settings import LinkSettings
from iopath_bench.process.messages import Message
from iopath_bench.process.worker import run_worker
from iopath_bench.system.run import Run
from iopath_bench.system.turns import taking_turn


def observe(
    run: Run, sysfs: str | Path | None, settings: LinkSettings, on_end: Callable[[PciTree], None]
) -> None:
    """`on_end` gets what was seen, also when the run is interrupted."""
    observer, copies = LinkObserver(None if sysfs is None else find_root(sysfs)), list[GpuCopy]()
    under_load = settings.under_load and sysfs is None
    try:
        if under_load:
            _load_gpus(run, observer, settings, copies)
        if settings.watch_s:
            run.progress("watching the error counters")
            observer.watch(settings.watch_s)
    finally:
        tree = observer.tree(count_errors=under_load or settings.watch_s > 0)
        on_end(replace(tree, copies=tuple(copies)))


def _load_gpus(
    run: Run, observer: LinkObserver, settings: LinkSettings, copies: list[GpuCopy]
) -> None:
    gpus = [address for address, device in observer.devices.items() if is_training_gpu(device)]
    if not gpus:
        run.add([not_measured("link.not-loaded", "--under-load", "this machine has no GPU.")])
        return

    def take(result: Message) -> None:
        match result:
            case Copying(address):
                observer.read_under_load(address)
            case CopyDone(copy, ended_at_s):
                copies.append(copy)
                if ended_at_s is not None:
                    observer.accept_readings(copy.address, until_s=ended_at_s)

    local_cpus = {address: observer.sysfs.local_cpus(address) for address in gpus}
    job, timeout_s = LoadGpus(local_cpus=local_cpus, window=settings.load), settings.stall_timeout_s
    try:
        with taking_turn(run, gpus=True):
            run_worker(job, stall_timeout_s=timeout_s, on_progress=run.progress, on_result=take)
    except MeasurementError as error:
        copies += [GpuCopy(address=at, error=error.message) for at in gpus[len(copies) :]]
