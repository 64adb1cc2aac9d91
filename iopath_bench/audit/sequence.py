"""Runs the probes that the checks need, in turn, and keeps the record judged as they end."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import get_args

from msgspec.structs import replace

from iopath_bench.audit.judge.checks import ALWAYS_RUN, CHECKS, Attempt, judge_checks
from iopath_bench.audit.judge.gpu_health import NO_GPU
from iopath_bench.audit.judge.links import gpus_at_idle_speed
from iopath_bench.audit.judge.outcomes import NotApplicable, Stop
from iopath_bench.audit.judge.presence import gpus_on_the_bus, has_a_gpu
from iopath_bench.audit.judge.storage import PASSED_ON_A_SECOND_TRY
from iopath_bench.audit.messages import Checkpoint, RunProbe
from iopath_bench.audit.record import Probe
from iopath_bench.core import units
from iopath_bench.core.errors import IopathError, NotInstalledError
from iopath_bench.core.findings import Finding
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.process.messages import Message
from iopath_bench.process.scratch import default_scratch
from iopath_bench.process.worker import WorkerTimeoutError, run_worker
from iopath_bench.system.run import Run
from iopath_bench.system.turns import taking_turn

_FIELDS: dict[Probe, tuple[str, ...]] = {
    "host": ("host",),
    "gpus": ("gpu_driver", "machine"),
    "links": ("links", "pci"),
    "copy": ("links", "pci"),
    "storage": ("storage", "volume", "estimates"),
    "feed": ("feed", "timeline"),
}
_MIN_USEFUL_S = 1


@dataclass
class _Result:
    record: Record | None = None
    """As it last stood."""
    stop: Stop | None = None

    def take(self, message: Message) -> None:
        assert isinstance(message, Checkpoint)
        self.record = message.record


class Sequence:
    def __init__(self, run: Run, profile: Profile, caveats: list[Finding]) -> None:
        self._run, self._profile, self._caveats = run, profile, caveats
        self._attempts: dict[Probe, Attempt] = {}
        self.driver_answers = True

    def carry_out(self) -> None:
        modes = self._profile.audit.checks
        needed = {probe for name, (_, probe) in CHECKS.items() if modes.mode(name) != "off"}
        needed.update(ALWAYS_RUN)
        for probe in filter(needed.__contains__, get_args(Probe)):
            reason = self._skip_reason(probe)
            self._attempts[probe] = Attempt([], reason) if reason else self._attempt(probe)
            self._judge()
            if probe == "storage" and self._storage_falls_short():
                self._try_storage_again()
            self._run.checkpoint()
        if self._may_load_idle_links():
            self._load_idle_links()
        self._judge()

    def _may_load_idle_links(self) -> bool:
        """Only if every GPU is free: a job that has one may be about to open the next."""
        audit = self._profile.audit
        is_checked_at_rest = audit.checks.copy == "off" and audit.checks.links != "off"
        is_wanted = audit.load_free_gpus and is_checked_at_rest
        if not (is_wanted and gpus_at_idle_speed(self._run.record)) or self._skip_reason("copy"):
            return False
        now = self._run_probe("gpus").record  # a job may have started since they were first read
        cards = now.gpu_driver.cards if now and now.gpu_driver else ()
        return bool(cards) and all(card.is_free for card in cards)

    def _load_idle_links(self) -> None:
        """Last, in the time that is left. If it cannot finish, what was seen at rest stands."""
        result = self._run_probe("copy")
        if (loaded := result.record) and loaded.pci and not result.stop:
            # `copy` is off, and rates that only some audits had would upset `compare` and `fleet`.
            loaded.pci = replace(loaded.pci, copies=())
            loaded.links = [
                replace(link, measured_bytes_per_s=None, measured_fraction=None)
                for link in loaded.links
            ]
            self._take("copy", result)

    def _storage_falls_short(self) -> bool:
        findings = self._run.record.findings
        return any((one.id, one.status) == ("storage.below-floor", "fail") for one in findings)

    def _try_storage_again(self) -> None:
        """A few seconds of someone else's reads must not send a node back."""
        result = None if self._skip_reason("storage") else self._run_probe("storage")
        if result and not result.stop:
            attempt = self._take("storage", result)
            self._attempts["storage"] = attempt
            self._judge()
            if not self._storage_falls_short():
                self._attempts["storage"] = Attempt([*attempt.findings, PASSED_ON_A_SECOND_TRY])

    def _skip_reason(self, probe: Probe) -> Stop | NotApplicable | None:
        record = self._run.record
        if probe == "copy" or (probe == "feed" and self._profile.saturate.emulate is None):
            if not self.driver_answers:
                return Stop("the GPUs' driver does not answer.", "see the GPUs' health.")
            if record.pci is None:
                return Stop("the GPUs could not be listed.", "see the links.")
            if not has_a_gpu(record):
                return NO_GPU
            if probe == "copy" and not gpus_on_the_bus(record):
                return NotApplicable("this machine's GPU is not on the PCI bus.")
        if self._left_s() < _MIN_USEFUL_S:
            limit = units.duration(self._profile.audit.time_limit_s)
            return Stop(f"the audit's {limit} ran out before it.", "raise audit.time_limit_s.")
        return None

    def _left_s(self) -> float:
        return self._profile.audit.time_limit_s - self._run.now()

    def _run_probe(self, probe: Probe) -> _Result:
        """In a worker, so that a hang or a crash ends that probe alone."""
        job = RunProbe(probe, self._profile, self.driver_answers, self._run.clock_origin_s)
        result = _Result()
        try:
            with self._turn(probe):
                limit_s = min(getattr(self._profile.audit.timeouts_s, probe), self._left_s())
                run_worker(
                    job,
                    stall_timeout_s=limit_s,
                    time_limit_s=limit_s,
                    on_progress=self._run.progress,
                    on_result=result.take,
                )
        except WorkerTimeoutError as error:
            result.stop = Stop(
                f"it had not ended after {units.duration(limit_s)} ({error.doing}).",
                "look for a hung GPU or mount in `dmesg`. If this node is only slow, raise "
                f"audit.timeouts_s.{probe} and audit.time_limit_s in a profile.",
            )
        except IopathError as error:
            result.stop = Stop(error.message, error.hint, isinstance(error, NotInstalledError))
        return result

    def _turn(self, probe: Probe) -> AbstractContextManager[None]:
        """A probe that loads the node waits for other iopath runs, within the audit's time."""
        if probe not in ("copy", "storage", "feed"):
            return nullcontext()
        audit, saturate = self._profile.audit, self._profile.saturate
        scratch = audit.scratch or saturate.scratch or default_scratch()
        return taking_turn(
            self._run,
            all_cores=probe == "feed",
            gpus=probe == "copy" or (probe == "feed" and saturate.emulate is None),
            folder={"storage": scratch, "feed": saturate.data or scratch}.get(probe),
            max_wait_s=self._left_s() / 2,
        )

    def _attempt(self, probe: Probe) -> Attempt:
        result = self._run_probe(probe)
        if probe == "gpus" and result.stop:
            self.driver_answers = False  # or every later probe would hang on it too
        return self._take(probe, result)

    def _take(self, probe: Probe, result: _Result) -> Attempt:
        part = result.record
        if part is None or (result.stop and probe not in ("gpus", "storage", "feed")):
            return Attempt([], result.stop)
        for field in _FIELDS[probe]:
            setattr(self._run.record, field, getattr(part, field))
        findings = [finding for finding in part.findings if not finding.id.startswith("run.")]
        if probe == "copy":  # it judged the links again, under load
            self._attempts["links"] = Attempt(findings)
        return Attempt(findings, result.stop, is_partial=bool(result.stop))

    def _judge(self) -> None:
        record = self._run.record
        record.checks, findings = judge_checks(record, self._attempts, self._profile.audit)
        record.findings = [*findings, *self._caveats]
