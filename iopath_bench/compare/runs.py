"""The little of a record that is compared: its figures, its troubles, and its machine."""

from collections.abc import Hashable
from datetime import UTC, datetime
from typing import get_args

from msgspec import Struct

from iopath_bench.bench.record.llm import FailureKind
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.compare.figures import compared_figures
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.metrics import Figure
from iopath_bench.core.record import Record
from iopath_bench.pipeline.figures import script_of
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.system.record.machine import Machine
from iopath_bench.traits import Trait, gpu_models, traits_of

FAILED_REQUESTS = frozenset(f"llm.{kind}" for kind in get_args(FailureKind))
_CLOCK_SLACK_S = 60  # a clock is often stepped just after a boot
_NO_NAMES = ("", "localhost", "(none)")


class SavedRun(Struct, frozen=True, kw_only=True):
    key: Hashable
    """The same for every copy of it, and for saved output that was read twice."""
    source: str
    host: str
    """Its file, where its host has no name of its own."""
    name: str
    """In a fleet: its host, with its file if other machines have that name too."""
    machine: Machine | None
    booted_s: float | None
    start_s: float
    end_s: float
    command: str
    """With the checks that it left out: a quick audit does not stand for a full one."""
    scope: frozenset[str]
    """What the command measured: a run on one disk or model does not stand for another."""
    gpu_ids: frozenset[str]
    gpu_models: frozenset[str]
    traits: dict[str, Trait]
    figures: dict[tuple[str, str], Figure]
    troubles: list[Finding]

    def is_another_machine(self, later: "SavedRun") -> bool:
        """Only on proof. A reboot, a new image or one new GPU leaves a machine itself."""
        own, theirs = self.machine, later.machine
        if not (own and theirs):
            return own is not theirs
        was_up = later.booted_s is not None and later.booted_s + _CLOCK_SLACK_S < self.start_s
        if own.cpu_model != theirs.cpu_model or (
            was_up and own.boot_id not in (None, theirs.boot_id)
        ):
            return True
        if own.hardware_id and theirs.hardware_id:
            return own.hardware_id != theirs.hardware_id
        return bool(self.gpu_ids and later.gpu_ids) and self.gpu_ids.isdisjoint(later.gpu_ids)

    @property
    def ids(self) -> set[str | None]:
        """No one of them is always there, or always its machine's own. Saved dumps are of one."""
        own = self.machine
        return {own.hostname, own.hardware_id, own.boot_id, *self.gpu_ids} - {None} if own else {""}


def run_of(record: Record, source: str) -> SavedRun:
    """Raises `ValueError` for a time that is none."""
    machine, start_s = record.machine, _seconds(record.started_at)
    is_named = machine and machine.hostname.partition(".")[0] not in _NO_NAMES
    host = machine.hostname if machine and is_named else source
    figures, cards = compared_figures(record), record.gpu_driver.cards if record.gpu_driver else ()
    return SavedRun(
        key=_key(record, list(figures.values())),
        source=source,
        host=host,
        name=host,
        machine=machine,
        booted_s=_seconds(machine.booted_at) if machine and machine.booted_at else None,
        start_s=start_s,
        end_s=start_s + record.duration_s,
        command=_command(record),
        scope=_scope(record),
        gpu_ids=frozenset(card.uuid for card in cards if card.uuid),
        gpu_models=gpu_models(record),
        traits=traits_of(record),
        figures=figures,
        troubles=_troubles(record),
    )


def _seconds(moment: str) -> float:
    time = datetime.fromisoformat(moment)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _key(record: Record, figures: list[Figure]) -> Hashable:
    values = tuple((one.metric, one.subject, one.value) for one in figures)
    findings = frozenset((one.id, one.subject, one.status) for one in record.findings)
    # Like machines give the same links, but no two runs give the same rates.
    dump = None if any(one.noise != "none" for one in figures) else record.source
    origin = (record.machine.hostname, record.started_at) if record.machine else dump
    return origin, values, findings, record.complete


def _command(record: Record) -> str:
    if record.command == "bench":
        return " ".join(["bench", *sorted({case.kind for case in record.benchmarks})])
    left_out = [str(check.name) for check in record.checks if check.outcome == "off"]
    return record.command + (f" without {units.series(left_out)}" if left_out else "")


def _scope(record: Record) -> frozenset[str]:
    if record.checks:  # an audit is of the whole node
        return frozenset()
    if isinstance(record.feed, JobFeed):
        return frozenset([script_of(record.feed)])
    models = (case.op if isinstance(case, OpCase) else case.model for case in record.benchmarks)
    feed, volume = record.feed, record.volume
    names = [*models, feed.model if feed else None, volume.mount_point if volume else None]
    return frozenset(filter(None, names))


def _troubles(record: Record) -> list[Finding]:
    """Its findings that count and are no pass, and what else went wrong in it."""
    troubles = [one for one in record.findings if one.status != "pass" and not one.advisory]
    if isinstance(record.feed, JobFeed) and (code := record.feed.exit_code):
        text = f"it exited with code {code}." if code > 0 else f"it was ended by signal {-code}."
        troubles.append(Finding("job.failed", "fail", "the job", text))
    if not (record.complete or any(one.id.startswith("run.") for one in troubles)):
        text = "it was still going when it was saved."
        troubles.append(Finding("run.unfinished", "unknown", "run", text))
    return troubles
