"""What a record says that its machine is, in words that can be set beside another's."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.pcie.inventory import NOUNS, parts_of
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.system.record.machine import Machine

_MEMORY_STEPS_IN_A_DOUBLING = 32
_SAME_FRACTION = 0.01


@dataclass(frozen=True, slots=True)
class Trait:
    kind: Literal["hardware", "software"]
    text: str
    amount: float | None = None
    """Where less of it is worse."""
    unrounded: float | None = field(default=None, compare=False)

    def differs_from(self, other: "Trait") -> bool:
        """Two that lie either side of a rounding's edge do not."""
        if self.unrounded and other.unrounded:
            return self != other and abs(self.unrounded / other.unrounded - 1) > _SAME_FRACTION
        return self != other

    def is_less_than(self, other: "Trait") -> bool:
        return self.differs_from(other) and (self.amount or 0) < (other.amount or 0)


def traits_of(record: Record) -> dict[str, Trait]:
    """What was not read is left out, and so differs from nothing."""
    traits = dict(_devices(record))
    if record.machine:
        traits = dict(_machine(record.machine)) | traits
    traits |= _set_up(record)
    return traits | {name: Trait("software", text) for name, text in versions_of(record).items()}


def less_of(own: Mapping[str, Trait], other: Mapping[str, Trait]) -> list[str]:
    """A missing device takes its link with it, and is named once."""
    less = [name for name in own if name in other and own[name].is_less_than(other[name])]
    return [n for n in less if not (n.endswith(" links") and n.replace(" links", "s") in less)]


def versions_of(record: Record) -> dict[str, str]:
    machine, driver, feed = record.machine, record.gpu_driver, record.feed
    cards = driver.cards if driver else ()
    found = {
        **(machine.versions if machine else {}),
        "CUDA driver": driver and driver.cuda_version,
        "VBIOS": ", ".join(sorted({card.vbios for card in cards if card.vbios})),
    }
    if isinstance(feed, Feed):
        found[feed.framework] = feed.framework_version
    found |= record.host.versions if record.host else {}
    return {name: version for name, version in found.items() if version}


def gpu_models(record: Record) -> frozenset[str]:
    listed = (record.machine and record.machine.gpus) or ()
    on_the_bus = frozenset(part.pci_id or part.link.name for part in parts_of(record, "gpu"))
    return on_the_bus or frozenset(gpu.name or "GPU" for gpu in listed)


def _machine(machine: Machine) -> Iterator[tuple[str, Trait]]:
    yield "CPU", Trait("hardware", machine.cpu_model or machine.architecture)
    if machine.cpu_count:
        yield "CPUs", Trait("hardware", str(machine.cpu_count), machine.cpu_count)
    # What the kernel keeps for itself varies a little between boots, and a module is a whole step.
    step = 2 ** math.floor(math.log2(max(machine.memory_bytes, 1))) / _MEMORY_STEPS_IN_A_DOUBLING
    memory_bytes = round(machine.memory_bytes / step) * step
    yield "memory", Trait("hardware", units.size(memory_bytes), memory_bytes, machine.memory_bytes)
    if machine.gpus is not None:
        names = (gpu.name or "GPU" for gpu in machine.gpus)
        yield "GPUs", Trait("hardware", _tally(names), len(machine.gpus))
    yield "usable cores", Trait("software", units.number(machine.usable_cores))


def _devices(record: Record) -> Iterator[tuple[str, Trait]]:
    for kind, noun in NOUNS.items() if record.pci else ():
        parts = parts_of(record, kind)
        if not (kind == "gpu" and record.machine and record.machine.gpus):  # those that work count
            yield f"{noun}s", Trait("hardware", _tally(p.link.name for p in parts), len(parts))
        speeds = [part.link.path_bytes_per_s or 0 for part in parts if part.link.judged_at]
        if speeds and all(speeds):
            text = _tally(map(units.bandwidth, speeds))
            yield f"{noun} links", Trait("hardware", text, sum(speeds))


def _set_up(record: Record) -> Iterator[tuple[str, Trait]]:
    host, volume = record.host, record.volume
    cards = record.gpu_driver.cards if record.gpu_driver else ()
    if nvlinks := [card.active_nvlinks for card in cards if card.active_nvlinks is not None]:
        yield "active NVLinks", Trait("hardware", str(sum(nvlinks)), sum(nvlinks))
    if volume and volume.drives:
        models = (drive.detail or drive.transport or "drive" for drive in volume.drives)
        yield "drives under scratch", Trait("hardware", _tally(models), len(volume.drives))
    limits = sorted({f"{card.power_limit_w:.0f} W" for card in cards if card.power_limit_w})
    settings = {
        "GPU power limit": ", ".join(limits),
        "file system": volume and volume.filesystem,
        "CPU governor": host and ", ".join(host.governors or ()),
        "NUMA nodes": host and host.numa_nodes and str(len(host.numa_nodes)),
        "transparent huge pages": host and host.huge_pages.transparent,
    }
    yield from ((name, Trait("software", text)) for name, text in settings.items() if text)


def _tally(names: Iterable[str]) -> str:
    return ", ".join(f"{n} × {name}" for name, n in sorted(Counter(names).items())) or "none"
