"""Runs the operators' cases: all in one worker, and in a fresh one after any that kills it."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.bench.catalog.operators import FAMILIES
from iopath_bench.bench.command import Several, listed
from iopath_bench.bench.exports import require_folder, write_files
from iopath_bench.bench.judge.operators import operator_findings, with_bounds
from iopath_bench.bench.measure.op_workloads import read_workload
from iopath_bench.bench.messages import OpDone, RunOps, UsingGpu
from iopath_bench.bench.op_cases import case_of, own_sweep
from iopath_bench.bench.record.cases import Telemetry
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.report.exports.xpu_perf import xpu_perf_files
from iopath_bench.bench.settings import BenchSettings
from iopath_bench.bench.survey import survey
from iopath_bench.core.errors import InputError, MeasurementError, OutOfMemoryError, unknown_name
from iopath_bench.core.profiles import ProfileSource, load_profile
from iopath_bench.core.record import Record
from iopath_bench.process.messages import Message
from iopath_bench.process.torchrun import Cluster, torchrun
from iopath_bench.process.worker import run_worker
from iopath_bench.system import gpu
from iopath_bench.system.gpu.clocks import locked_clocks
from iopath_bench.system.run import Listener, Run, recording
from iopath_bench.system.turns import taking_turn

_MAX_FAILED_STARTS = 3


def bench_ops(
    op: Several[str] = None,
    *,
    dtype: Several[str] = None,
    workload: Several[str | Path] = None,
    ranks: Several[int] = None,
    device: str | None = None,
    xpu_perf_csv: str | Path | None = None,
    profile: ProfileSource = None,
    listener: Listener | None = None,
) -> Record:
    """How fast is each operator, and what bounds it? `xpu_perf_csv` is a folder to write to."""
    own = {
        "ops": op and listed(op),
        "dtypes": dtype and listed(dtype),
        "workloads": workload and list(map(str, listed(workload))),
        "ranks": ranks and listed(ranks),
    }
    given = {key: value for key, value in own.items() if value}
    settings = load_profile(profile, bench={"device": device, "ops": given}).bench
    require_folder(xpu_perf_csv, [f"{op}-torch.csv" for op in settings.ops.ops or FAMILIES])
    with recording("bench", {"bench": settings}, listener) as run:
        cases = measure_ops(run, settings)
        if xpu_perf_csv:
            write_files(xpu_perf_csv, xpu_perf_files(cases, run.record.machine))
    return run.record


def measure_ops(run: Run, settings: BenchSettings) -> list[OpCase]:
    wanted = settings.ops
    for name in wanted.ops:
        if name not in FAMILIES:
            raise unknown_name("operator", name, FAMILIES)
    given = [case for source in wanted.workloads for case in read_workload(source)]
    if given and (wanted.dtypes or wanted.ranks):
        raise InputError("a workload file sets its own dtypes and ranks.", "leave those flags out.")
    given = [case for case in given if not wanted.ops or case[0] in wanted.ops]
    hardware, _ = survey(run, settings, "torch", [])
    listing = given if wanted.workloads else own_sweep(wanted, hardware)
    cases = {repr(case): case for case in (case_of(*one, hardware) for one in listing)}
    sweep = _Sweep(run, settings, list(cases.values()))
    with ExitStack() as stack:
        on_cpu = hardware.device == "cpu"
        stack.enter_context(taking_turn(run, all_cores=on_cpu, gpus=not on_cpu))
        stack.callback(sweep.judge)
        if clock_hz := settings.lock_clocks_hz:
            stack.enter_context(locked_clocks(gpu.addresses(), clock_hz))
        for world_size in dict.fromkeys(map(_world_size, sweep.cases)):
            sweep.run_on(world_size)
    return sweep.cases


def _world_size(case: OpCase) -> int | None:
    return None if case.skipped else int(case.arguments.get("world_size", 0)) or None


class _Sweep:
    def __init__(self, run: Run, settings: BenchSettings, cases: list[OpCase]) -> None:
        self.cases = cases
        self._run, self._settings = run, settings
        self._earlier = list(run.record.benchmarks), list(run.record.findings)
        self._card: gpu.Card | None = None

    def run_on(self, world_size: int | None) -> None:
        """A device that fails at once, time after time, is not tried with every case."""
        failed_starts = 0
        while places := self._waiting(world_size):
            try:
                self._run_worker(places, world_size)
            except MeasurementError as error:
                left = self._waiting(world_size)
                failed_starts = failed_starts + 1 if left == places else 0
                self._blame(left if failed_starts >= _MAX_FAILED_STARTS else left[:1], error)
            self.judge()

    def _waiting(self, world_size: int | None) -> list[int]:
        return [
            place
            for place, case in enumerate(self.cases)
            if not (case.attempts or case.skipped) and _world_size(case) == world_size
        ]

    def _run_worker(self, places: list[int], world_size: int | None) -> None:
        machine, pending = self._run.record.machine, iter(places)
        assert machine is not None

        def take(event: Message) -> None:
            if isinstance(event, UsingGpu) and event.address:
                self._card = gpu.card_at(event.address)
            elif isinstance(event, OpDone):
                self.cases[next(pending)] = replace(event.case, telemetry=self._glance())

        job = RunOps(
            cases=[self.cases[place] for place in places],
            settings=self._settings,
            threads=max(1, math.floor(machine.usable_cores / (world_size or 1))),
            clock_origin_s=self._run.clock_origin_s,
        )
        run_worker(
            job,
            stall_timeout_s=self._settings.stall_timeout_s,
            on_progress=self._run.progress,
            on_result=take,
            launcher=torchrun(Cluster(), world_size)[0] if world_size else (),
        )

    def _glance(self) -> Telemetry | None:
        """A case is over before NVML's means would move, so this is the GPU as it ended."""
        if self._card is None:
            return None
        return Telemetry(
            highest_temperature_c=self._card.temperature_c(),
            throttles=self._card.throttles(),
            other_gpu_processes=self._card.other_process_count(),
        )

    def _blame(self, places: Iterable[int], error: MeasurementError) -> None:
        is_out_of_memory = isinstance(error, OutOfMemoryError)
        reason = {"skipped" if is_out_of_memory else "error": error.message}
        for place in places:
            case = self.cases[place]
            self.cases[place] = replace(
                case, attempts=1, is_out_of_memory=is_out_of_memory, **reason
            )

    def judge(self) -> None:
        record, (cases, findings) = self._run.record, self._earlier
        self.cases = with_bounds(self.cases)
        record.benchmarks = [*cases, *self.cases]
        record.findings = [*findings, *operator_findings(self.cases)]
        self._run.checkpoint()
