"""What one training thread's calls add up to."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable

from iopath_bench.pipeline.measure.reports import Call, Location
from iopath_bench.pipeline.record.job import JobLoader, Loop, Place, Training
from iopath_bench.system.record.timeline import Phase

JUDGED: tuple[Phase, ...] = ("steady", "epoch-boundary")
_MAX_LOCATIONS, _LOCATIONS_KEPT, _LOOPS_KEPT = 2048, 8, 8


class PhaseTotals:
    def __init__(self, start_up_ns: int = 0) -> None:
        self.phases_ns = Counter[Phase]({"start-up": start_up_ns})
        self.batches = self.epoch_boundaries = self.checkpoints = 0
        self.samples: int | None = 0
        self.stack_samples: deque[tuple[Location | None, bool | None]] = deque(
            maxlen=_MAX_LOCATIONS
        )
        """Since the last call. They count once another shows that they were not of the epilogue."""
        self.unclassified_ns, self.unclassified_waits_ns = Counter[str](), Counter[str]()
        self._waits_ns: dict[Phase, Counter[int]] = defaultdict(Counter)  # by loader
        self._waits_cpu_ns = Counter[Phase]()
        self._waits_by_active_workers_ns = Counter[int]()
        self._evaluation_start_wait_ns = 0
        self._locations, self._loads_in_python = Counter[Location](), Counter[bool]()

    def add_wait(self, call: Call, phase: Phase, *, is_at_an_edge: bool) -> None:
        took_ns = call.end_ns - call.start_ns
        self.phases_ns[phase] += took_ns
        self._waits_ns[phase][call.loader] += took_ns
        self._waits_cpu_ns[phase] += call.cpu_ns
        if phase == "steady" and call.active_workers is not None:
            self._waits_by_active_workers_ns[call.active_workers] += took_ns
        if phase == "evaluation" and is_at_an_edge:
            self._evaluation_start_wait_ns += took_ns
        while self.stack_samples:
            self._count_stack_sample(*self.stack_samples.popleft())

    def add_batch(self, samples: int | None) -> None:
        self.batches += 1
        self.samples = None if self.samples is None or samples is None else self.samples + samples

    def _count_stack_sample(self, location: Location | None, is_in_python: bool | None) -> None:
        if is_in_python is not None:
            self._loads_in_python[is_in_python] += 1
        if location:
            has_room = location in self._locations or len(self._locations) < _MAX_LOCATIONS
            self._locations[location if has_room else ("elsewhere", None)] += 1

    def training(self, loader_of: Callable[[int], JobLoader], usual_loader: int) -> Training:
        judged = self._waits_ns["steady"].copy()
        judged.update(self._waits_ns["epoch-boundary"])
        longest = _largest(judged)
        evaluated = _largest(self._waits_ns["evaluation"])
        found, looks = self._locations.total(), self._loads_in_python.total()
        by_workers = self._waits_by_active_workers_ns
        worker_ns = sum(count * ns for count, ns in by_workers.items())
        return Training(
            loader=loader_of(usual_loader if longest is None else longest),
            phases_s={phase: ns / 1e9 for phase, ns in self.phases_ns.items() if ns},
            batches=self.batches,
            samples=self.samples,
            epoch_boundaries=self.epoch_boundaries,
            checkpoints=self.checkpoints,
            checkpoint_cpu_s=self._waits_cpu_ns["checkpoint"] / 1e9,
            steady_wait_s=self._waits_ns["steady"].total() / 1e9,
            steady_wait_cpu_s=self._waits_cpu_ns["steady"] / 1e9,
            boundary_wait_s=self._waits_ns["epoch-boundary"].total() / 1e9,
            active_workers=worker_ns / by_workers.total() if worker_ns else None,
            evaluation_loader=None if evaluated is None else loader_of(evaluated),
            evaluation_wait_s=self._waits_ns["evaluation"].total() / 1e9,
            evaluation_start_wait_s=self._evaluation_start_wait_ns / 1e9,
            python_fraction=self._loads_in_python[True] / looks if looks else None,
            places=tuple(
                Place(where=where, method=method, fraction=count / found)
                for (where, method), count in self._locations.most_common(_LOCATIONS_KEPT)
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
