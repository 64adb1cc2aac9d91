"""Runs the operators' cases: all in one worker, and in a fresh one after any that kills it."""

from collections import defaultdict, deque
from contextlib import nullcontext

from msgspec.structs import replace

from iopath_bench.bench.measure.attempt import ended_by
from iopath_bench.bench.messages import Measured, RunOps, UsingGpu
from iopath_bench.bench.record.cases import Telemetry
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.runner import Runner
from iopath_bench.core.errors import MeasurementError
from iopath_bench.process.messages import Message
from iopath_bench.system import gpu
from iopath_bench.system.gpu.clocks import locked_clocks

_MAX_FAILED_STARTS = 3


def sweep(runner: Runner, cases: list[OpCase]) -> None:
    by_ranks: dict[int, deque[OpCase]] = defaultdict(deque)
    for case in cases:
        by_ranks[int(case.arguments.get("world_size", 0))].append(case)
    clock_hz = runner.settings.lock_clocks_hz
    with (
        runner.turn(cases),
        locked_clocks(gpu.addresses(), clock_hz) if clock_hz else nullcontext(),
    ):
        for ranks, waiting in by_ranks.items():
            _run_all(runner, waiting, ranks)


def _run_all(runner: Runner, waiting: deque[OpCase], ranks: int) -> None:
    done: list[OpCase] = []
    card, failed_starts = None, 0

    def take(event: Message) -> None:
        nonlocal card
        match event:
            case UsingGpu(str(address)):
                card = gpu.card_at(address)
            case Measured(OpCase() as case):
                waiting.popleft()
                done.append(replace(case, telemetry=_as_it_ended(card) if card else None))

    while waiting:
        job = RunOps(list(waiting), runner.settings, runner.threads(ranks or 1))
        try:
            runner.work(job, ranks=ranks, on_result=take)
        except MeasurementError as error:
            # A device that fails at once, time after time, is not tried with every case.
            failed_starts = 0 if done else failed_starts + 1
            count = len(waiting) if failed_starts >= _MAX_FAILED_STARTS else min(1, len(waiting))
            done += [ended_by(error, waiting.popleft()) for _ in range(count)]
        finally:
            runner.keep(*done)
            done.clear()


def _as_it_ended(card: gpu.Card) -> Telemetry:
    """A case is over before the driver's means would move."""
    condition = card.condition()
    return Telemetry(
        highest_temperature_c=condition.temperature_c,
        throttles=condition.throttles,
        other_gpu_processes=card.other_process_count(),
    )
