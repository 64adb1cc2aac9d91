"""What one training thread's calls add up to."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from iopath_bench.pipeline.measure.reports import Call
from iopath_bench.pipeline.record.job import JobLoader, Loop, Place, Training
from iopath_bench.system.record.timeline import Phase

JUDGED: tuple[Phase, ...] = ("steady", "epoch-boundary")
_MAX_LOCATIONS, _LOCATIONS_KEPT, _LOOPS_KEPT = 2048, 8, 8


@dataclass
class PhaseTotals:
    phases_ns: Counter[Phase] = field(default_factory=Counter)
    waits_ns: Counter[Phase] = field(default_factory=Counter)
    waits_cpu_ns: Counter[Phase] = field(default_factory=Counter)
    waits_by_loader_ns: Counter[int] = field(default_factory=Counter)
    evaluation_waits_by_loader_ns: Counter[int] = field(default_factory=Counter)
    evaluation_start_wait_ns: int = 0
    waits_by_active_workers_ns: Counter[int] = field(default_factory=Counter)
    unclassified_ns: Counter[str] = field(default_factory=Counter)
    unclassified_waits_ns: Counter[str] = field(default_factory=Counter)
    batches: int = 0
    samples: int | None = 0
    epoch_boundaries: int = 0
    checkpoints: int = 0
    loads_in_python: Counter[bool] = field(default_factory=Counter)
    locations: Counter[tuple[str, str | None]] = field(default_factory=Counter)

    def add_wait(self, call: Call, phase: Phase, *, is_at_an_edge: bool) -> None:
        took_ns = call.end_ns - call.start_ns
        self.phases_ns[phase] += took_ns
        self.waits_ns[phase] += took_ns
        self.waits_cpu_ns[phase] += call.cpu_ns
        if phase in JUDGED:
            self.waits_by_loader_ns[call.loader] += took_ns
        if phase == "steady" and call.active_workers is not None:
            self.waits_by_active_workers_ns[call.active_workers] += took_ns
        if phase == "evaluation":
            self.evaluation_waits_by_loader_ns[call.loader] += took_ns
            self.evaluation_start_wait_ns += took_ns * is_at_an_edge

    def add_batch(self, samples: int | None) -> None:
        self.batches += 1
        self.samples = None if self.samples is None or samples is None else self.samples + samples

    def add_location(self, location: tuple[str, str | None]) -> None:
        is_room = location in self.locations or len(self.locations) < _MAX_LOCATIONS
        self.locations[location if is_room else ("elsewhere", None)] += 1

    def training(self, loader_of: Callable[[int], JobLoader], usual_loader: int) -> Training:
        longest = _largest(self.waits_by_loader_ns)
        evaluated = _largest(self.evaluation_waits_by_loader_ns)
        found, looks = self.locations.total(), self.loads_in_python.total()
        by_workers = self.waits_by_active_workers_ns
        worker_ns = sum(count * ns for count, ns in by_workers.items())
        return Training(
            loader=loader_of(usual_loader if longest is None else longest),
            phases_s={phase: ns / 1e9 for phase, ns in self.phases_ns.items() if ns},
            batches=self.batches,
            samples=self.samples,
            epoch_boundaries=self.epoch_boundaries,
            checkpoints=self.checkpoints,
            checkpoint_cpu_s=self.waits_cpu_ns["checkpoint"] / 1e9,
            steady_wait_s=self.waits_ns["steady"] / 1e9,
            steady_wait_cpu_s=self.waits_cpu_ns["steady"] / 1e9,
            boundary_wait_s=self.waits_ns["epoch-boundary"] / 1e9,
            active_workers=worker_ns / by_workers.total() if worker_ns else None,
            evaluation_loader=None if evaluated is None else loader_of(evaluated),
            evaluation_wait_s=self.waits_ns["evaluation"] / 1e9,
            evaluation_start_wait_s=self.evaluation_start_wait_ns / 1e9,
            python_fraction=self.loads_in_python[True] / looks if looks else None,
            places=tuple(
                Place(where=where, method=method, fraction=count / found)
                for (where, method), count in self.locations.most_common(_LOCATIONS_KEPT)
            ),
            unsorted_loops=tuple(
                Loop(
                    where=where, duration_s=ns / 1e9, wait_s=self.unclassified_waits_ns[where] / 1e9
                )
                for where, ns in self.unclassified_ns.most_common(_LOOPS_KEPT)
            ),
        )


def _largest(amounts: Counter[int]) -> int | None:
    return max(amounts, key=amounts.__getitem__, default=None)
