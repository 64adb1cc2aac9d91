"""The little of each record that a fleet needs, and the groups that its nodes fall into."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from iopath_bench.bench.record.operators import OpCase
from iopath_bench.compare.figures import compared_figures
from iopath_bench.compare.identity import Origin, origin_of
from iopath_bench.compare.judge.failures import troubles_of
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.metrics import Figure
from iopath_bench.core.record import Record
from iopath_bench.pipeline.figures import script_of
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.traits import Trait, gpu_models, traits_of

_NO_NAMES = ("", "localhost", "(none)")
_MIN_OF_A_KIND = 3
_OWN_KIND_FRACTION = 0.2
_Family = tuple[tuple[str, frozenset[str] | None], str, frozenset[str]]


@dataclass(frozen=True, kw_only=True, slots=True)
class Node:
    name: str
    """Its host's, with its file if other machines have that name too."""
    host: str
    source: str
    command: str
    """With the checks that it left out: a quick audit does not stand for a full one."""
    scope: frozenset[str]
    """What the command measured: a run on one disk or model does not stand for another."""
    origin: Origin
    gpu_models: frozenset[str]
    traits: dict[str, Trait]
    figures: dict[tuple[str, str], Figure]
    troubles: tuple[Finding, ...]

    @property
    def hardware(self) -> dict[str, str]:
        return {name: one.text for name, one in self.traits.items() if one.kind == "hardware"}


def node_of(record: Record, source: str) -> Node:
    troubles, origin = troubles_of(record), origin_of(record)
    if not record.complete and not any(one.id.startswith("run.") for one in troubles):
        message = "it was still going when this was saved."
        troubles += [Finding(id="run.unfinished", status="unknown", subject="run", message=message)]
    host = source if origin.hostname.partition(".")[0] in _NO_NAMES else origin.hostname
    figures = compared_figures(record)
    return Node(
        name=host,
        host=host,
        source=source,
        command=_command(record),
        scope=_scope(record),
        origin=origin,
        gpu_models=gpu_models(record),
        traits=traits_of(record),
        # A link's speed is exact, and so a trait.
        figures={key: one for key, one in figures.items() if one.metric != "link_bytes_per_s"},
        troubles=tuple(troubles),
    )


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
    names = [
        *models,
        record.feed and record.feed.model,
        record.volume and record.volume.mount_point,
    ]
    return frozenset(name for name in names if name)


def groups_of(nodes: list[Node]) -> list[list[Node]]:
    """A node that has lost a part must stay with its peers, and not become a group of one."""
    groups = [group for family in _families(nodes) for group in _builds(family)]
    return sorted(groups, key=len, reverse=True)


def _families(nodes: list[Node]) -> Iterable[list[Node]]:
    """By command, CPU and GPU model. A few with no GPU at all join those with the same CPU."""
    families: dict[_Family, list[Node]] = defaultdict(list)
    # Mount points may differ between like nodes, so a scope divides only where a host has several.
    scopes = Counter(
        (host, command) for host, command, _ in {(n.host, n.command, n.scope) for n in nodes}
    )
    divided = {command for (_, command), count in scopes.items() if count > 1}
    for node in nodes:
        test = node.command, node.scope if node.command in divided else None
        cpu = node.traits["CPU"].text if "CPU" in node.traits else ""
        families[test, cpu, node.gpu_models].append(node)
    for key in [key for key in families if not key[2] and len(families[key]) < _MIN_OF_A_KIND]:
        kin = max((one for one in families if one[:2] == key[:2]), key=lambda k: len(families[k]))
        if len(families[kin]) >= _MIN_OF_A_KIND:
            families[kin] += families.pop(key)
    return families.values()


def _builds(family: list[Node]) -> Iterator[list[Node]]:
    """Each build that is common is a group. A node of a rare one joins the nearest of those."""
    builds = [frozenset(node.hardware.items()) for node in family]
    least = max(_MIN_OF_A_KIND, _OWN_KIND_FRACTION * len(family))
    common = [build for build, count in Counter(builds).most_common() if count >= least]
    groups: dict[object, list[Node]] = defaultdict(list)
    for node, build in zip(family, builds, strict=True):
        groups[min(common, key=lambda other: len(other ^ build), default=None)].append(node)
    yield from groups.values()
