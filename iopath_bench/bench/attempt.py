"""One case in one fresh worker, with the host and the GPU sampled from outside."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from iopath_bench.bench.judge.telemetry import telemetry_for, throttled_fraction
from iopath_bench.bench.messages import BatchTried, CaseDone, RunCase, Soaked, UsingGpu
from iopath_bench.bench.record.cases import Telemetry
from iopath_bench.bench.record.models import Benchmark, ScalingCase, SoakCase, SoakPoint, TrainCase
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.core.errors import MeasurementError, OutOfMemoryError, UnsupportedError
from iopath_bench.pipeline.messages import TrialDone
from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.process.messages import Message
from iopath_bench.process.torchrun import Cluster, torchrun
from iopath_bench.process.worker import run_worker
from iopath_bench.system import gpu
from iopath_bench.system.gpu.clocks import LockRefusedError, locked_clocks
from iopath_bench.system.run import Run
from iopath_bench.system.sampling.sampler import Sampler


class Attempt:
    def __init__(
        self,
        run: Run,
        settings: BenchSettings,
        case: Benchmark,
        title: str,
        on_soak: Callable[[Benchmark], None] = lambda _case: None,
    ) -> None:
        self.tried: list[BatchTried] = []
        self.is_done = False
        self.late_error: str | None = None
        """What ended the worker after it had sent its figures."""
        self._run, self._settings, self._case, self._title = run, settings, case, title
        self._on_soak = on_soak
        self._sampler, self._stack = Sampler(run.now), ExitStack()
        self._trials: list[Trial] = []
        self._points: list[SoakPoint] = []
        self._card: gpu.Card | None = None
        self._others: int | None = None
        self._last_stretch: Telemetry | None = None

    def carry_out(self, **options: Any) -> Benchmark:
        """Whatever stops the case is in the case. Only bad input, or a refused lock, raises."""
        case, settings = self._case, self._settings
        job = RunCase(
            case=case, settings=settings, clock_origin_s=self._run.clock_origin_s, **options
        )
        ending: dict[str, object] = {}
        with self._stack, self._sampler:
            try:
                run_worker(
                    job,
                    stall_timeout_s=settings.stall_timeout_s,
                    on_progress=lambda *words: self._run.progress(self._title, " ".join(words)),
                    on_result=self._take,
                    on_start=self._sampler.follow_process,
                    launcher=_launcher(case),
                )
            except LockRefusedError:
                raise
            except (OutOfMemoryError, UnsupportedError) as error:
                is_out_of_memory = isinstance(error, OutOfMemoryError)
                ending = {"skipped": error.message, "is_out_of_memory": is_out_of_memory}
            except MeasurementError as error:
                ending = {"error": " ".join(filter(None, (error.message, error.hint)))}
        if not self.is_done:
            return replace(self._so_far(), **ending)
        self.late_error = str(ending.get("error") or ending.get("skipped")) if ending else None
        return self._so_far()

    def _so_far(self) -> Benchmark:
        case = replace(self._case, attempts=1)
        if isinstance(case, SoakCase):
            return replace(case, points=tuple(self._points), telemetry=self._last_stretch)
        is_on_the_gpu = case.device_name is not None  # int8 can fall back to the CPU
        return replace(case, telemetry=self._telemetry(is_on_the_gpu)) if self._trials else case

    def _take(self, event: Message) -> None:
        match event:
            case UsingGpu(address) if address and self._card is None:
                self._use_gpu(address)
            case TrialDone(trial):
                self._trials.append(trial)
                self._count_others()
            case BatchTried():
                self.tried.append(event)
            case Soaked(point):
                self._add_point(point)
            case CaseDone(case):
                self._case, self.is_done = case, True

    def _use_gpu(self, address: str) -> None:
        self._card = gpu.card_at(address)
        self._sampler.follow_gpu(address)
        if clock_hz := self._settings.lock_clocks_hz:
            is_alone = getattr(self._case, "ranks", 1) == 1
            addresses = [address] if is_alone else gpu.addresses()
            self._stack.enter_context(locked_clocks(addresses, clock_hz))

    def _count_others(self) -> None:
        if self._card and (count := self._card.other_process_count()) is not None:
            self._others = max(self._others or 0, count)

    def _telemetry(self, is_on_the_gpu: bool = True) -> Telemetry:
        timeline, machine = self._sampler.timeline(), self._run.record.machine
        assert machine is not None
        if not is_on_the_gpu:
            return telemetry_for(self._trials, replace(timeline, gpu=[]), machine)
        seen = telemetry_for(self._trials, timeline, machine)
        return replace(seen, other_gpu_processes=self._others)

    def _add_point(self, point: SoakPoint) -> None:
        seen = self._telemetry()
        self._points.append(
            replace(
                point,
                temperature_c=seen.highest_temperature_c,
                power_w=seen.power_w,
                throttled_fraction=throttled_fraction(self._trials[-1], self._sampler.timeline()),
                yardstick_s=seen.yardstick_s,
            )
        )
        self._last_stretch = seen
        self._trials.clear()
        self._sampler.forget()  # days of samples would fill the memory
        self._on_soak(self._so_far())


def _launcher(case: Benchmark) -> list[str]:
    match case:
        case ScalingCase(ranks=ranks) | TrainCase(mode="distributed", ranks=ranks):
            return torchrun(Cluster(), ranks)[0]
    return []
