"""Reads the links from sysfs: at rest, while copying to each GPU in turn, and over time."""

from collections.abc import Callable
from pathlib import Path

from iopath_bench.core.errors import MeasurementError
from iopath_bench.pcie.gpus import is_training_gpu
from iopath_bench.pcie.measure.observer import LinkObserver
from iopath_bench.pcie.measure.sysfs import find_root
from iopath_bench.pcie.messages import CopyDone, Copying, LoadGpus
from iopath_bench.pcie.record import GpuCopy, PciTree
from iopath_bench.pcie.settings import LinkSettings
from iopath_bench.process.messages import Message
from iopath_bench.process.worker import run_worker
from iopath_bench.system.run import Run, not_measured
from iopath_bench.system.turns import taking_turn


def observe(
    run: Run, copy: str | Path | None, settings: LinkSettings, on_end: Callable[[PciTree], None]
) -> None:
    """`on_end` gets what was seen, also when the run is interrupted."""
    observer = LinkObserver(None if copy is None else find_root(copy))
    under_load = settings.under_load and copy is None
    try:
        if under_load:
            _load_gpus(run, observer, settings)
        if settings.watch_s:
            run.progress("watching the error counters")
            observer.watch(settings.watch_s)
    finally:
        on_end(observer.tree(count_errors=under_load or settings.watch_s > 0))


def _load_gpus(run: Run, observer: LinkObserver, settings: LinkSettings) -> None:
    gpus = [one.address for one in observer.first_seen.devices if is_training_gpu(one)]
    if not gpus:
        run.add([not_measured("link.not-loaded", "--under-load", "this machine has no GPU.")])
        return
    waiting = list(gpus)

    def take(result: Message) -> None:
        match result:
            case Copying(address):
                observer.read_under_load(address)
            case CopyDone(copy, ended_at_s):
                observer.add_copy(copy, ended_at_s)
                waiting.remove(copy.address)

    job = LoadGpus(
        local_cpus={address: observer.local_cpus(address) for address in gpus},
        window=settings.load,
    )
    try:
        with taking_turn(run, gpus=True):
            run_worker(
                job,
                stall_timeout_s=settings.stall_timeout_s,
                on_progress=run.progress,
                on_result=take,
            )
    except MeasurementError as error:
        for address in waiting:
            observer.add_copy(GpuCopy(address=address, error=error.message), None)
