"""Lists the cases, runs each, and keeps the record judged as they end."""

import math
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from iopath_bench.bench.attempt import Attempt
from iopath_bench.bench.follow_ups import find_largest_batch, once_through, with_recovery
from iopath_bench.bench.input_path import with_input_paths
from iopath_bench.bench.judge.conclusions import with_conclusions
from iopath_bench.bench.judge.findings import bench_findings, is_unsteady
from iopath_bench.bench.matrix import Hardware, Lister
from iopath_bench.bench.record.models import (
    Benchmark,
    MaxBatchCase,
    ScalingCase,
    TrainCase,
    label_of,
)
from iopath_bench.bench.resuming import require_the_same_machine, resumed
from iopath_bench.bench.settings import Matrix
from iopath_bench.bench.skip_reasons import obstacle_to
from iopath_bench.bench.survey import survey
from iopath_bench.core.errors import InputError
from iopath_bench.core.overwriting import PROFILER_TRACES, require_replaceable
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.data.record import Framework
from iopath_bench.models.catalog import all_models, is_own, split_size
from iopath_bench.system.clock_sync import clock_findings
from iopath_bench.system.host import is_clock_synced
from iopath_bench.system.run import Run
from iopath_bench.system.turns import taking_turn


class Runner:
    def __init__(
        self,
        run: Run,
        profile: Profile,
        *,
        data: str | Path | None = None,
        trace: str | Path | None = None,
    ) -> None:
        self._run, self._profile, self._settings = run, profile, profile.bench
        self._data, self._trace = data, None if trace is None else Path(trace).absolute()
        self._cases: list[Benchmark] = []
        self._other_findings = list(run.record.findings)
        if self._trace and not os.access(self._trace.parent, os.W_OK):
            raise InputError(f"cannot write {trace}: its folder is missing, or closed to you.")
        if data is not None and not os.path.isdir(data):
            raise InputError(f"{data} is no folder.")

    def plan(
        self,
        matrices: Sequence[tuple[str, Matrix]],
        earlier: Record | None,
        *,
        sizes_every_model: bool = False,
    ) -> None:
        record = self._run.record
        if earlier:
            require_the_same_machine(earlier, record)
            record.benchmarks = earlier.benchmarks  # an interrupt now must not lose them
        hardware, names = self._survey([matrix for _, matrix in matrices])
        lister = Lister(hardware, self._settings, names, sizes_every_model)
        listed = (case for kind, matrix in matrices for case in lister.cases_of(kind, matrix))
        distinct = {case.identity: case for case in listed}.values()
        self._cases = [replace(c, skipped=obstacle_to(c, hardware)) for c in distinct]
        if earlier:
            self._cases = resumed(self._cases, earlier)
        for place, case in enumerate(self._cases):
            if trace := self._trace_of(place, case):
                require_replaceable(Path(trace), PROFILER_TRACES)
        if not record.checks:
            clock = clock_findings(is_clock_synced())
            self._other_findings += [replace(one, advisory=True) for one in clock]

    def _survey(self, matrices: list[Matrix]) -> tuple[Hardware, dict[str, str]]:
        names = {split_size(name)[0] for matrix in matrices for name in matrix.models}
        own = {name: _own_model(name) for name in names if is_own(name)}
        only_keras = all(set(matrix.frameworks) == {"tensorflow"} for matrix in matrices)
        unlisted = sorted(names - own.keys() - all_models().keys())
        framework: Framework = "tensorflow" if only_keras and not unlisted else "torch"
        hardware, found = survey(self._run, self._settings, framework, unlisted)
        return hardware, found | own

    def carry_out(self) -> None:
        self._judge()
        on_cpu = {case.device == "cpu" for case in self._cases if not case.skipped}
        with taking_turn(self._run, all_cores=any(on_cpu), gpus=not all(on_cpu)):
            for place, case in enumerate(self._cases):
                if not (case.skipped or case.attempts):
                    self._keep(place, self._measure(place, case))
        if self._settings.input_path:
            for cases, findings in with_input_paths(
                self._run, self._cases, self._profile, self._data
            ):
                self._cases = cases
                self._other_findings += findings
                self._judge()

    def _measure(self, place: int, case: Benchmark) -> Benchmark:
        title = f"{place + 1} of {len(self._cases)}: {label_of(case)}"

        def attempt(one: Benchmark) -> Attempt:
            return Attempt(self._run, self._settings, one, title, lambda c: self._keep(place, c))

        options = {"threads": self._threads(case), "trace": self._trace_of(place, case)}
        if isinstance(case, MaxBatchCase):
            return find_largest_batch(case, attempt, options, self._settings.most_batch)

        if isinstance(case, ScalingCase) and self._recovers(case):
            once = partial(with_recovery, case, attempt, options, self._profile)
        else:
            once = partial(once_through, case, attempt, options)

        tries = [once()]
        while is_unsteady(tries[-1], self._settings) and len(tries) <= self._settings.retries:
            self._keep(place, tries[-1])  # an interrupt must not lose it
            title += ", again"
            tries.append(once())
        steadiest = min(tries, key=lambda one: (not one.has_run, one.spread_fraction or 0))
        return replace(steadiest, attempts=len(tries))

    def _recovers(self, case: ScalingCase) -> bool:
        """Once for each model and strategy, on its most ranks."""
        kin = [
            other
            for other in self._cases
            if isinstance(other, ScalingCase)
            and (other.model, other.strategy) == (case.model, case.strategy)
            and (other.attempts or not other.skipped)
        ]
        chosen = max(kin, key=lambda other: other.ranks)
        return self._settings.recovery and chosen.settings == case.settings

    def _threads(self, case: Benchmark) -> int:
        """In a scaling series, a rank has the same cores however many ranks there are."""
        machine, cases = self._run.record.machine, self._cases
        assert machine is not None
        sharing = getattr(case, "ranks", 1)
        if isinstance(case, ScalingCase):
            sharing = max(one.ranks for one in cases if isinstance(one, ScalingCase))
        return max(1, math.floor(machine.usable_cores / sharing))

    def _trace_of(self, place: int, case: Benchmark) -> str | None:
        if self._trace is None or not isinstance(case, TrainCase):
            return None
        is_alone = len(self._cases) == 1
        first, dot, endings = self._trace.name.partition(".")
        name = self._trace.name if is_alone else f"{first}-{place + 1}{dot}{endings}"
        return str(self._trace.with_name(name))

    def _keep(self, place: int, case: Benchmark) -> None:
        self._cases[place] = case
        self._judge()

    def _judge(self) -> None:
        record = self._run.record
        self._cases[:] = with_conclusions(self._cases, self._settings.price)
        findings = bench_findings(self._cases, self._settings)
        record.benchmarks = [*self._cases]
        record.findings = [*self._other_findings, *findings]
        self._run.checkpoint()


def _own_model(name: str) -> str:
    path, _, function = name.rpartition(":")
    if not os.path.isfile(path):
        raise InputError(f"there is no file {path}.", "name a model as FILE.py:FUNCTION.")
    return f"{path}:{function}"
