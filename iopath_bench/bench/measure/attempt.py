"""One model case in one fresh worker, with the host and the GPU sampled from outside."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from statistics import fmean
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from iopath_bench.bench.messages import Measured, RunCase, Soaked, TimedWindow, UsingGpu
from iopath_bench.bench.record.cases import Case, Telemetry
from iopath_bench.bench.record.models import ModelCase, SoakPoint
from iopath_bench.bench.runner import Runner
from iopath_bench.core.errors import MeasurementError, OutOfMemoryError, UnsupportedError
from iopath_bench.process.messages import Message
from iopath_bench.system import gpu
from iopath_bench.system.gpu.clocks import LockRefusedError, locked_clocks
from iopath_bench.system.record.timeline import Sample, unusual
from iopath_bench.system.sampling.sampler import Sampler
from iopath_bench.system.sampling.totals import during, host_evidence, totals_of

C = TypeVar("C", bound=Case)
M = TypeVar("M", bound=ModelCase)
_MIN_THROTTLE_FRACTION = 0.1  # of the samples, for a reason to be recorded


def ended_by(error: MeasurementError, case: C) -> C:
    if isinstance(error, OutOfMemoryError | UnsupportedError):
        is_out_of_memory = isinstance(error, OutOfMemoryError)
        return replace(case, attempts=1, skipped=error.message, is_out_of_memory=is_out_of_memory)
    return replace(case, attempts=1, error=" ".join(filter(None, (error.message, error.hint))))


class Attempt(Generic[M]):
    def __init__(self, runner: Runner, case: M, *, is_distributed: bool = False) -> None:
        self.late_error: str | None = None
        """What ended the worker after it had sent its figures."""
        self._runner, self._case = runner, case
        self._ranks = case.rank_count if is_distributed else None
        self._sampler, self._stack = Sampler(runner.run.now), ExitStack()
        self._windows: list[TimedWindow] = []
        self._measured: Any = None
        self._card: gpu.Card | None = None
        self._other_processes: int | None = None

    def run(self, on_point: Callable[[SoakPoint], None] | None = None, **options: Any) -> M:
        """Whatever stops the case is in the case. Only bad input, or a refused lock, raises."""
        runner, case = self._runner, self._case
        options.setdefault("threads", runner.threads(case.rank_count))
        options |= {"case": case, "settings": runner.settings}
        job = RunCase(clock_origin_s=runner.run.clock_origin_s, **options)

        def take(event: Message) -> None:
            match event:
                case UsingGpu(str(address)):
                    self._use_gpu(address)
                case TimedWindow():
                    self._windows.append(event)
                    if self._card and (count := self._card.other_process_count()) is not None:
                        self._other_processes = max(self._other_processes or 0, count)
                case Soaked(point) if on_point:
                    on_point(point)
                case Measured(measured):
                    self._measured = measured

        hooks = {"on_result": take, "on_start": self._sampler.follow_process}
        with self._stack, self._sampler:
            try:
                runner.work(job, runner.title_of(case), self._ranks, **hooks)
            except LockRefusedError:
                raise
            except MeasurementError as error:
                case = ended_by(error, case)
        if self._measured:
            self.late_error, case = case.error or case.skipped, self._measured
        is_on_gpu = case.device_name is not None  # int8 can fall back to the CPU
        seen = self.telemetry(is_on_gpu) if self._windows else None
        return replace(case, attempts=1, telemetry=seen)

    def _use_gpu(self, address: str) -> None:
        self._card = gpu.card_at(address)
        self._sampler.follow_gpu(address)
        if clock_hz := self._runner.settings.lock_clocks_hz:
            addresses = [address] if self._case.rank_count == 1 else gpu.addresses()
            self._stack.enter_context(locked_clocks(addresses, clock_hz))

    def telemetry(self, is_on_gpu: bool = True) -> Telemetry:
        timeline, windows = self._sampler.timeline(), self._windows
        host = host_evidence(totals_of(timeline.host, *windows), self._runner.machine)
        each = (_mean("cpu_reference_s", during(timeline.host, one)) for one in windows)
        speeds = list(filter(None, each))
        seen = Telemetry(
            job_cores=host.job_cores,
            other_cores=host.other_cores,
            cpu_reference_s=fmean(speeds) if speeds else None,
            cpu_spread_fraction=(max(speeds) - min(speeds)) / fmean(speeds) if speeds else None,
        )
        if not is_on_gpu:
            return seen
        samples = during(timeline.gpu, *windows)
        degrees = _known("temperature_c", samples)
        throttles = _known("throttles", samples)
        counts = Counter(reason for reasons in throttles for reason in reasons)
        lasting = (one for one, n in counts.items() if n >= _MIN_THROTTLE_FRACTION * len(throttles))
        return replace(
            seen,
            utilization_fraction=_mean("utilization_fraction", samples),
            power_w=_mean("power_w", samples),
            sm_clock_hz=_mean("sm_clock_hz", samples),
            memory_used_bytes=max(_known("memory_used_bytes", samples), default=None),
            lowest_temperature_c=min(degrees, default=None),
            highest_temperature_c=max(degrees, default=None),
            throttles=tuple(sorted(lasting)) if throttles else None,
            other_gpu_processes=self._other_processes,
        )

    def throttled_fraction(self) -> float | None:
        """By anything but the power cap, which any card reaches under a full load."""
        throttles = _known("throttles", during(self._sampler.timeline().gpu, *self._windows))
        return fmean(bool(unusual(reasons)) for reasons in throttles) if throttles else None

    def forget_samples(self) -> None:
        self._windows.clear()
        self._sampler.forget()


def _known(field: str, samples: Iterable[Sample]) -> list[Any]:
    return [value for sample in samples if (value := getattr(sample, field)) is not None]


def _mean(field: str, samples: Iterable[Sample]) -> float | None:
    """The warm-up is the same work, so a window's first sample counts too. It may be its last."""
    return fmean(values) if (values := _known(field, samples)) else None
