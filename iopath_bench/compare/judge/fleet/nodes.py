"""Which runs stand for the fleet's nodes, which are stale or missing, and which are peers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from iopath_bench.compare.runs import SavedRun
from iopath_bench.compare.settings import FleetSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding

Expected = int | Collection[str] | None
"""A count of nodes, or their host names."""

_DAY_S = 86_400
_MIN_OF_A_KIND = 3
_OWN_KIND_FRACTION = 0.2
_Family = tuple[tuple[str, frozenset[str] | None], str, frozenset[str]]


def histories_of(nodes: Iterable[SavedRun]) -> list[list[SavedRun]]:
    """Each machine's runs of one test, with the latest last."""
    in_order = sorted(nodes, key=lambda node: node.start_s)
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


def _is_one_machine(runs: list[SavedRun]) -> bool:
    """Starts are cut to whole seconds, so a run may seem to begin before the last ended."""
    return not any(
        later.start_s == one.start_s
        or later.start_s + 1 <= one.end_s
        or one.is_another_machine(later)
        for one, later in pairwise(runs)
    )


def _best_id(node: SavedRun) -> Hashable:
    own = node.machine
    return (own and (own.hardware_id or node.gpu_ids or own.boot_id)) or node.source


def stale_nodes(latest: list[SavedRun], now_s: float, settings: FleetSettings) -> dict[str, str]:
    """By source: how old each is. One node that was audited again leaves the rest as fresh."""
    stale = {}
    for peers in _grouped(latest, lambda node: node.command):
        starts = sorted((node.start_s for node in peers), reverse=True)
        recent_s = starts[max(len(starts) // 10, int(len(starts) > 2))]
        for node in peers:
            age_s, lag_s = now_s - node.start_s, recent_s - node.start_s
            if settings.max_age_s and age_s > settings.max_age_s:
                stale[node.source] = (
                    f"{_span(age_s)} old; the limit is {_span(settings.max_age_s)}."
                )
            elif not settings.max_age_s and lag_s >= settings.max_lag_s:
                stale[node.source] = f"{_span(lag_s)} older than its peers'."
    return stale


def _span(seconds: float) -> str:
    days = seconds / _DAY_S
    return units.count(round(days), "day") if days >= 3 else units.duration(seconds)


def missing_hosts(latest: list[SavedRun], expected: Expected) -> tuple[str, ...]:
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


def _machine_count(latest: list[SavedRun]) -> int:
    """A machine that ran several tests is one."""
    hosts = _grouped(latest, lambda node: node.host)
    return sum(max(Counter((n.command, n.scope) for n in own).values()) for own in hosts)


def host_findings(
    latest: list[SavedRun], expected: Expected, missing: tuple[str, ...]
) -> Iterator[Finding]:
    fix = "see whether they are up, and audit them again."
    if isinstance(expected, int) and (count := _machine_count(latest)) < expected:
        message = f"only {count} of the {expected} expected left a record."
        yield Finding("fleet.missing", "unknown", "nodes", message, fix)
    for host in missing:
        yield Finding("fleet.missing", "unknown", host, "it was expected, and left no record.", fix)
    for host, count in Counter(node.host for node in latest if node.name != node.host).items():
        message = (
            f"{count} records with this host name ran at once or on different hardware, "
            "so each counts as a node."
        )
        fix = "set IOPATH_HOST to each node's own name, or delete a replaced machine's record."
        yield Finding("fleet.shared-name", "warn", host, message, fix)


def groups_of(nodes: list[SavedRun]) -> list[list[SavedRun]]:
    """A node that has lost a part must stay with its peers, and not become a group of one."""
    groups = [group for family in _families(nodes) for group in _builds(family)]
    return sorted(groups, key=len, reverse=True)


def _families(nodes: list[SavedRun]) -> Iterable[list[SavedRun]]:
    """By command, CPU and GPU model. A few with no GPU at all join those with the same CPU."""
    families: dict[_Family, list[SavedRun]] = defaultdict(list)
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


def _builds(family: list[SavedRun]) -> Iterable[list[SavedRun]]:
    """Each build that is common is a group. A node of a rare one joins the nearest of those."""
    min_count = max(_MIN_OF_A_KIND, _OWN_KIND_FRACTION * len(family))
    counts = Counter(_build(node) for node in family)
    common = [build for build, count in counts.most_common() if count >= min_count]
    return _grouped(
        family, lambda node: min(common, key=lambda b: len(b ^ _build(node)), default=None)
    )


def _build(node: SavedRun) -> frozenset[tuple[str, str]]:
    return frozenset(
        (name, one.text) for name, one in node.traits.items() if one.kind == "hardware"
    )


def _grouped(
    nodes: Iterable[SavedRun], key: Callable[[SavedRun], Hashable]
) -> Iterable[list[SavedRun]]:
    groups = defaultdict(list)
    for node in nodes:
        groups[key(node)].append(node)
    return groups.values()
