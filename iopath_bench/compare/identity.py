"""Which run a record is of, and which machine it ran on."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from iopath_bench.core.metrics import Figure
from iopath_bench.core.record import Record

_CLOCK_SLACK_S = 60  # a clock is often stepped just after a boot


@dataclass(frozen=True, kw_only=True, slots=True)
class Origin:
    """Where and when a run took place. No one id is always there, or always its machine's own."""

    hostname: str
    cpu_model: str | None
    hardware_id: str | None
    gpu_ids: frozenset[str]
    boot_id: str | None
    booted_s: float | None
    start_s: float
    end_s: float

    def overlaps(self, later: "Origin") -> bool:
        """Starts are cut to whole seconds, so a run may seem to begin before the last ended."""
        return later.start_s == self.start_s or later.start_s + 1 <= self.end_s

    def is_another_machine(self, later: "Origin") -> bool:
        """Only on proof. A reboot, a new image or one new GPU leaves a machine itself."""
        if self.cpu_model != later.cpu_model:
            return True
        was_up = later.booted_s is not None and later.booted_s + _CLOCK_SLACK_S < self.start_s
        if was_up and self.boot_id not in (None, later.boot_id):
            return True
        if self.hardware_id and later.hardware_id:
            return self.hardware_id != later.hardware_id
        return bool(self.gpu_ids and later.gpu_ids) and self.gpu_ids.isdisjoint(later.gpu_ids)

    def is_the_same_machine(self, other: "Origin") -> bool:
        """A container has a new host name each time, and its host's ids."""
        own, theirs = ({o.hostname, o.hardware_id, o.boot_id, *o.gpu_ids} for o in (self, other))
        earlier, later = sorted((self, other), key=lambda one: one.start_s)
        return bool(own & theirs - {None}) and not earlier.is_another_machine(later)


def origin_of(record: Record) -> Origin:
    """Raises `ValueError` for a time that is none."""
    machine, start_s = record.machine, seconds_of(record.started_at)
    cards = record.gpu_driver.cards if record.gpu_driver else ()
    return Origin(
        hostname=machine.hostname if machine else "",
        cpu_model=machine.cpu_model if machine else None,
        hardware_id=machine.hardware_id if machine else None,
        gpu_ids=frozenset(card.uuid for card in cards if card.uuid),
        boot_id=machine.boot_id if machine else None,
        booted_s=seconds_of(machine.booted_at) if machine and machine.booted_at else None,
        start_s=start_s,
        end_s=start_s + record.duration_s,
    )


def seconds_of(moment: str) -> float:
    time = datetime.fromisoformat(moment)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def run_key(record: Record, figures: Iterable[Figure]) -> Hashable:
    """The same for every copy of a run, and for saved output that was read twice."""
    values = tuple((one.metric, one.subject, one.value, one.noise) for one in figures)
    troubles = frozenset((one.id, one.subject, one.status) for one in record.findings)
    if record.machine:
        return record.machine.hostname, record.started_at, values, troubles, record.complete
    # Like machines give the same links, but no two runs give the same rates.
    has_a_rate = any(noise != "none" for *_, noise in values)
    return None if has_a_rate else record.source, values, troubles, record.complete


def is_a_measurement(record: Record) -> bool:
    """An earlier result of `compare` or `fleet` may have been saved among the records."""
    return record.command not in ("compare", "fleet")
