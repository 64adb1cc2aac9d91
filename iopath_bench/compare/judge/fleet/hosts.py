"""Which records stand for the fleet's machines, and which machines are stale or missing."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from iopath_bench.compare.judge.fleet.nodes import Node
from iopath_bench.compare.settings import FleetSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding

Expected = int | Collection[str] | None
"""A count of nodes, or their host names."""

_DAY_S = 86_400


def histories_of(nodes: Iterable[Node]) -> list[list[Node]]:
    """Each machine's runs of one test, with the latest last."""
    in_order = sorted(nodes, key=lambda node: node.origin.start_s)
    histories = []
    for namesakes in _grouped(in_order, lambda node: (node.host, node.command, node.scope)):
        if _is_one_machine(namesakes):
            histories.append(namesakes)
            continue
        # The name is shared, so from here it takes proof that two runs are of one machine.
        named = (replace(node, name=f"{node.host} ({node.source})") for node in namesakes)
        for runs in _grouped(named, _best_id):
            histories += [runs] if _is_one_machine(runs) else [[node] for node in runs]
    return histories


def _grouped(nodes: Iterable[Node], key: Callable[[Node], Hashable]) -> Iterable[list[Node]]:
    groups = defaultdict(list)
    for node in nodes:
        groups[key(node)].append(node)
    return groups.values()


def _is_one_machine(runs: list[Node]) -> bool:
    origins = pairwise(node.origin for node in runs)
    return not any(one.overlaps(later) or one.is_another_machine(later) for one, later in origins)


def _best_id(node: Node) -> Hashable:
    return node.origin.hardware_id or node.origin.gpu_ids or node.origin.boot_id or node.source


def stale_nodes(latest: list[Node], now_s: float, settings: FleetSettings) -> dict[str, str]:
    """By source: how old each is. One node that was audited again leaves the rest as fresh."""
    stale = {}
    for peers in _grouped(latest, lambda node: node.command):
        starts = sorted((node.origin.start_s for node in peers), reverse=True)
        recent_s = starts[max(len(starts) // 10, int(len(starts) > 2))]
        for node in peers:
            age_s, lag_s = now_s - node.origin.start_s, recent_s - node.origin.start_s
            if settings.max_age_s and age_s > settings.max_age_s:
                stale[node.source] = (
                    f"{_span(age_s)} old, and {_span(settings.max_age_s)} is the most."
                )
            elif not settings.max_age_s and lag_s >= settings.max_lag_s:
                stale[node.source] = f"{_span(lag_s)} older than its peers'."
    return stale


def _span(seconds: float) -> str:
    return (
        units.count(round(seconds / _DAY_S), "day")
        if seconds >= 3 * _DAY_S
        else units.duration(seconds)
    )


def missing_hosts(latest: list[Node], expected: Expected) -> tuple[str, ...]:
    """`node1` and `node1.example.org` are one host, unless both have a domain and those differ."""
    if expected is None or isinstance(expected, int):
        return ()
    seen = {node.host.casefold() for node in latest}
    names = seen | {name.partition(".")[0] for name in seen}
    return tuple(
        host
        for host in expected
        if host.casefold() not in names and host.casefold().partition(".")[0] not in seen
    )


def machine_count(latest: list[Node]) -> int:
    """A machine that ran several tests is one."""
    counts: dict[str, int] = {}
    for (host, *_), count in Counter((n.host, n.command, n.scope) for n in latest).items():
        counts[host] = max(count, counts.get(host, 0))
    return sum(counts.values())


def host_findings(
    latest: list[Node], expected: Expected, missing: tuple[str, ...]
) -> Iterator[Finding]:
    def absent(subject: str, message: str) -> Finding:
        fix = "see whether they are up, and audit them again."
        return Finding(
            id="fleet.missing", status="unknown", subject=subject, message=message, fix=fix
        )

    if isinstance(expected, int) and (count := machine_count(latest)) < expected:
        yield absent("nodes", f"only {count} of the {expected} expected left a record.")
    yield from (absent(host, "it was expected, and left no record.") for host in missing)
    for host, count in Counter(node.host for node in latest if node.name != node.host).items():
        yield Finding(
            id="fleet.shared-name",
            status="warn",
            subject=host,
            message=f"{count} records with this host name ran at once or on different hardware, "
            "so each counts as a node.",
            fix="set IOPATH_HOST to each node's own name, or delete a replaced machine's record.",
        )
