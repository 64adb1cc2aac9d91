"""Lists the cases of any kind, runs those that are waiting, and keeps the record judged."""

import math
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from iopath_bench.bench.kind import Kind, judged, kind_named
from iopath_bench.bench.messages import Hardware, Survey
from iopath_bench.bench.record.cases import Case
from iopath_bench.bench.record.models import ModelCase
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.bench.resuming import require_the_same_machine
from iopath_bench.bench.settings import Matrix
from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.core.findings import Finding
from iopath_bench.core.overwriting import PROFILER_TRACES, require_replaceable
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.data.record import Framework
from iopath_bench.models.catalog import all_models, is_own, split_size
from iopath_bench.process.messages import Job, Message
from iopath_bench.process.scratch import Scratch, default_scratch, scratch_folder
from iopath_bench.process.torchrun import Cluster, torchrun
from iopath_bench.process.worker import run_worker
from iopath_bench.system.installed import require_framework
from iopath_bench.system.machine import has_gpu
from iopath_bench.system.run import Run
from iopath_bench.system.turns import taking_turn

C = TypeVar("C", bound=Case)


class Runner:
    def __init__(
        self,
        run: Run,
        profile: Profile,
        *,
        data: str | Path | None = None,
        trace: str | Path | None = None,
        sizes_every_model: bool = False,
    ) -> None:
        """Without `sizes_every_model`, a matrix's input sizes are for classifiers alone."""
        assert run.record.machine is not None
        self.run, self.machine = run, run.record.machine
        self.profile, self.settings = profile, profile.bench
        self.data, self.sizes_every_model = data, sizes_every_model
        self._trace = None if trace is None else Path(trace).absolute()
        self._entries: list[tuple[Kind[Any], Matrix]] = []
        self._cases: dict[object, Any] = {}
        self._other_findings = list(run.record.findings)
        if self._trace and not os.access(self._trace.parent, os.W_OK):
            raise InputError(f"cannot write {trace}: its folder is missing or not writable.")
        if data is not None and not os.path.isdir(data):
            raise InputError(f"{data} is not a folder.")

    def carry_out(
        self, entries: Sequence[tuple[str, Matrix]], earlier: Record | None = None
    ) -> None:
        """Each entry is a kind's name, and a matrix. The finished cases of `earlier` are kept."""
        if earlier:
            require_the_same_machine(earlier, self.run.record)
            self.run.record.benchmarks = earlier.benchmarks  # an interrupt now must not lose them
        self._entries = [(kind_named(name), matrix) for name, matrix in entries]
        listed = [case for kind, matrix in self._entries for case in kind.cases(self, matrix)]
        finished = [case for case in (earlier.benchmarks if earlier else ()) if case.is_finished]
        self._cases = {case.identity: case for case in (*listed, *finished)}
        for path in filter(None, map(self.trace_of, listed)):
            require_replaceable(Path(path), PROFILER_TRACES)
        self.keep()
        for name in dict.fromkeys(name for name, _ in entries):
            own = (case for case in self._cases.values() if case.kind == name)
            kind_named(name).measure(self, [c for c in own if not (c.skipped or c.attempts)])

    def keep(self, *cases: Case, finding: Finding | None = None) -> None:
        """Puts them in the record, judges it anew, and saves it."""
        self._cases |= {case.identity: case for case in cases}
        self._other_findings += filter(None, [finding])
        asked = (kind for kind, _ in self._entries)
        concluded, findings = judged(self._cases.values(), self.settings, asked)
        self._cases |= {case.identity: case for case in concluded}
        self.run.record.benchmarks = list(self._cases.values())
        self.run.record.findings = [*self._other_findings, *findings]
        self.run.checkpoint()

    def cases_of(self, case_type: type[C]) -> list[C]:
        return [case for case in self._cases.values() if isinstance(case, case_type)]

    @cached_property
    def hardware(self) -> Hardware:
        """A worker finds it, and also the models that the catalog lacks."""
        matrices = [matrix for kind, matrix in self._entries if kind.uses_device]
        names = {split_size(name)[0] for matrix in matrices for name in matrix.models}
        for path in (name.rpartition(":")[0] for name in names if is_own(name)):
            if not os.path.isfile(path):
                raise InputError(f"there is no file {path}.", "name a model as FILE.py:FUNCTION.")
        unlisted = sorted(name for name in names - all_models().keys() if not is_own(name))
        only_keras = all(set(matrix.frameworks) == {"tensorflow"} for matrix in matrices)
        framework: Framework = "tensorflow" if only_keras and not unlisted else "torch"
        require_framework(framework)
        found, wants_gpu = Hardware(), self.settings.device == "auto"
        if wants_gpu or unlisted:
            (answer,) = self.work(Survey(framework, unlisted))
            assert isinstance(answer, Hardware)
            found = answer if wants_gpu else replace(found, models=answer.models)
        if wants_gpu and found.is_cpu and has_gpu(self.machine):
            hint = "check that its build suits the driver, or pass --device cpu."
            raise MeasurementError(f"this machine has a GPU, but {framework} cannot use it.", hint)
        if self.settings.lock_clocks_hz and (found.is_cpu or not self.machine.gpus):
            raise InputError("--lock-clocks needs an NVIDIA GPU, and this run uses none.")
        return found

    def work(
        self, job: Job, title: str = "", ranks: int | None = None, **hooks: Any
    ) -> list[Message]:
        """In a fresh worker; with `ranks`, in that many under torchrun."""

        def progress(doing: str, detail: str) -> None:
            self.run.progress(*(title, f"{doing} {detail}") if title else (doing, detail))

        return run_worker(
            job,
            stall_timeout_s=self.settings.stall_timeout_s,
            on_progress=progress,
            launcher=torchrun(Cluster(), ranks)[0] if ranks else (),
            **hooks,
        )

    def title_of(self, case: Case) -> str:
        again = ", again" if self._cases[case.identity].attempts else ""
        return f"{self._number(case)} of {len(self._cases)}: {case.label}{again}"

    def turn(self, cases: Sequence[ModelCase | OpCase]) -> AbstractContextManager[None]:
        on_cpu = [case.device == "cpu" for case in cases]
        return taking_turn(self.run, all_cores=any(on_cpu), gpus=not all(on_cpu))

    def threads(self, ranks: int) -> int:
        return max(1, math.floor(self.machine.usable_cores / ranks))

    def scratch(self) -> AbstractContextManager[Scratch]:
        """A suite's `--scratch` is never made: a mount that is missing must not be timed as /."""
        audited, timeout_s = self.profile.audit.scratch, self.profile.storage.stall_timeout_s
        place = Path(audited or self.profile.saturate.scratch or default_scratch()).expanduser()
        return scratch_folder(place, create=not audited, timeout_s=timeout_s)

    def trace_of(self, case: Case) -> str | None:
        """Of several cases, each has its number in the file's name."""
        if self._trace is None:
            return None
        stem, dot, suffixes = self._trace.name.partition(".")
        number = f"-{self._number(case)}" if len(self._cases) > 1 else ""
        return str(self._trace.with_name(f"{stem}{number}{dot}{suffixes}"))

    def _number(self, case: Case) -> int:
        return list(self._cases).index(case.identity) + 1
