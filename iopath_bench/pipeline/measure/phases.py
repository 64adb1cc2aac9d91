"""Sorts one training thread's time into phases, in memory that does not grow with it."""

from collections.abc import Callable
from copy import copy, deepcopy

from msgspec.structs import replace

from iopath_bench.pipeline.measure.lockstep import StepWait
from iopath_bench.pipeline.measure.loops import Loops, Purpose
from iopath_bench.pipeline.measure.phase_totals import JUDGED, PhaseTotals
from iopath_bench.pipeline.measure.reports import Call, Report
from iopath_bench.pipeline.record.job import JobLoader, Training
from iopath_bench.system.record.timeline import Phase, ProgressSample, Span, SpanKind

# The first steps compile and allocate, and meanwhile the queue fills and flatters the next ones.
_WARM_UP_BATCHES = 3
_MAX_DRAIN_NS = 10 * 10**9
_UNKNOWN_LOADER = JobLoader(framework=None, name="unknown", batch_size=None, workers=None)


class PhaseTracker:
    def __init__(self, pid: int, began_ns: int, origin_ns: int, on_span: Callable[[Span], None]):
        self.pid = pid
        self.rank: int | None = None
        self.gpu_uuid: str | None = None
        self.phase: Phase = "start-up"
        """Of the latest report."""
        self.trains = False
        self.restarts = 0
        """How often all the time so far has turned out to be start-up."""
        self.until_ns = began_ns
        self._origin_ns, self._on_span = origin_ns, on_span
        self._loaders: tuple[JobLoader, ...] = ()
        self._loops = Loops(lambda number: not self._loader(number).is_evaluation)
        self._totals = PhaseTotals()
        self._work_phase: Phase = "start-up"
        self._reported_ns = began_ns
        self._unfinished: Call | None = None
        self._latest: Call | None = None
        self._where: str | None = None
        self._step_waits: list[StepWait] = []
        self._all_samples = self._all_wait_ns = 0
        self._steps = self._step_wait_ns = self._drain_began_ns = self._fetched_at_ns = 0
        self._is_warm = self._has_seen_backward = False

    @property
    def judged_until_ns(self) -> int | None:
        """What follows the last fetch may be no training at all, so it does not count."""
        if self.phase not in JUDGED:
            return None
        call = self._unfinished
        return call.end_ns if call and self._loops.purpose_of(call) else self.until_ns

    def add(self, report: Report) -> list[StepWait]:
        """Returns the waits of the steps that are judged from now on."""
        self._step_waits = []
        self.rank, self.gpu_uuid = report.rank, report.gpu_uuid
        self._reported_ns = report.time_ns
        self._loaders = report.loaders or self._loaders
        for call in report.calls:
            self._add_call(call)
        doing = report.doing
        self._unfinished = doing and Call(*doing, report.time_ns, loop=report.doing_loop)
        latest = self._unfinished or next(reversed(self._loops.held), None)
        self.phase = self._phase_of(latest) if latest else self._work_phase
        if self.phase == "steady":
            self._totals.stack_samples.append((report.location, report.loads_in_python))
        return self._step_waits

    def progress(self, time_s: float) -> ProgressSample:
        wait_s = round(self._all_wait_ns / 1e9, 6)
        return ProgressSample(time_s=time_s, pid=self.pid, samples=self._all_samples, wait_s=wait_s)

    def training(self) -> Training | None:
        """A wait that is still going on counts, or a job that hangs in one would look fed."""
        if not self._loaders:
            return None
        draft = copy(self)
        draft._totals, draft._step_waits = deepcopy(self._totals), []
        draft._on_span = lambda _span: None
        for held in self._loops.held:
            draft._enter(held)
        if call := self._unfinished:
            draft._count(call, draft._phase_of(call))
        training = draft._totals.training(self._loader, len(self._loaders) - 1)
        return replace(
            training,
            loader=replace(training.loader, is_evaluation=not draft.trains),
            epilogue_s=0 if call else max(0, self._reported_ns - draft.until_ns) / 1e9,
            timed_backward_passes=self._loops.timed_backward_passes,
            untimed_backward_passes=self._loops.untimed_backward_passes,
        )

    def _add_call(self, call: Call) -> None:
        if call.kind in ("open", "fetch", "end"):
            self._all_samples += call.samples or 0
            self._all_wait_ns += call.end_ns - call.start_ns
        for released in self._loops.add(call):
            self._enter(released)
        if self._loops.has_seen_training and not self._has_seen_backward:
            self._has_seen_backward = True
            self._begin_training()
            self._steps = 1

    def _purpose(self, call: Call) -> Purpose:
        """Until a backward pass tells, it goes by whether gradients were on."""
        seen = self._loops.purpose_of(call) or "unknown"
        is_without = seen == "unknown" and self._loader(call.loader).is_evaluation
        return "evaluation" if is_without else seen

    def _enter(self, call: Call) -> None:
        purpose = self._purpose(call)
        if call.kind != "save" and purpose != "evaluation" and not self.trains:
            self._begin_training()
        phase = self._phase_of(call)
        self._count(call, phase)
        self._emit_span("work", self._work_phase, self.until_ns, call.start_ns)
        kind: SpanKind = "save" if call.kind == "save" else "wait"
        self._emit_span(kind, phase, call.start_ns, call.end_ns, call.samples)
        if call.kind == "save":
            self._totals.checkpoints += phase == "checkpoint"
        else:
            is_unclassified = purpose == "unknown" and not self._loader(call.loader).is_training
            self._note_line(call, is_unclassified=is_unclassified and phase == "steady")
            self._work_phase, self._latest = phase, call
            if phase != "evaluation" and (purpose != "evaluation" or not self.trains):
                self._follow_epochs(call, phase)
        self.until_ns = call.end_ns

    def _begin_training(self) -> None:
        """Until now it only evaluated, as Lightning does first, or looked through its data."""
        self.trains = True
        self._totals = PhaseTotals(start_up_ns=self._totals.phases_ns.total())
        self._work_phase, self._steps, self._is_warm = "start-up", 0, False
        self._step_waits.clear()
        self.restarts += 1

    def _note_line(self, call: Call, *, is_unclassified: bool) -> None:
        """Loaders that take turns within a step, as under `zip`, are not loops of their own."""
        goes_on = self._latest is not None and self._latest.loop == call.loop
        self._where = call.where or (self._where if goes_on else None)
        if is_unclassified and goes_on and self._where:
            self._totals.unclassified_ns[self._where] += call.end_ns - self.until_ns
            self._totals.unclassified_waits_ns[self._where] += call.end_ns - call.start_ns

    def _follow_epochs(self, call: Call, phase: Phase) -> None:
        self._steps += call.kind == "fetch"
        if phase == "start-up":
            self._is_warm = call.kind == "fetch" and self._warms_up(call)
        else:
            self._step_wait_ns += call.end_ns - call.start_ns
            self._totals.epoch_boundaries += call.kind == "open"
            if call.kind == "fetch":
                self._totals.add_batch(call.samples)
                period_ns = call.start_ns - self._fetched_at_ns
                self._step_waits.append(StepWait(self._steps, self._step_wait_ns, period_ns))
                self._step_wait_ns = 0
        if call.kind == "fetch" and self._is_warm:
            self._work_phase, self._fetched_at_ns = "steady", call.start_ns

    def _warms_up(self, fetch: Call) -> bool:
        drained = self._steps - _WARM_UP_BATCHES
        if drained <= 0:
            self._drain_began_ns = fetch.end_ns
            return False
        is_slow = fetch.end_ns - self._drain_began_ns > _MAX_DRAIN_NS
        return drained > self._loader(fetch.loader).queue_batches or is_slow

    def _phase_of(self, call: Call) -> Phase:
        if not self._is_warm:
            return "start-up"
        if call.kind == "save":
            return "checkpoint"
        if self.trains and self._purpose(call) == "evaluation":
            return "evaluation"
        return "epoch-boundary" if self._is_at_an_edge(call) else "steady"

    def _is_at_an_edge(self, call: Call) -> bool:
        return call.kind != "fetch" or (self._latest is not None and self._latest.kind == "open")

    def _count(self, call: Call, phase: Phase) -> None:
        """The call, and the work that came before it."""
        self._totals.phases_ns[self._work_phase] += max(0, call.start_ns - self.until_ns)
        self._totals.add_wait(call, phase, is_at_an_edge=self._is_at_an_edge(call))

    def _loader(self, number: int) -> JobLoader:
        return self._loaders[number] if 0 <= number < len(self._loaders) else _UNKNOWN_LOADER

    def _emit_span(
        self, kind: SpanKind, phase: Phase, start_ns: int, end_ns: int, samples: int | None = None
    ) -> None:
        start_s, end_s = (round((ns - self._origin_ns) / 1e9, 6) for ns in (start_ns, end_ns))
        if end_s > start_s:
            span = Span(
                pid=self.pid, kind=kind, phase=phase, start_s=start_s, end_s=end_s, samples=samples
            )
            self._on_span(span)
