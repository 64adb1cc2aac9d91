"""From the nodes to the fleet's groups, outliers and findings."""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from iopath_bench.compare.judge.fleet.nodes import (
    Expected,
    groups_of,
    histories_of,
    host_findings,
    missing_hosts,
    stale_nodes,
)
from iopath_bench.compare.judge.fleet.peers import Peers
from iopath_bench.compare.record import Fleet, Group, Outlier, Reason
from iopath_bench.compare.runs import SavedRun
from iopath_bench.compare.settings import FleetSettings
from iopath_bench.core import units
from iopath_bench.core.findings import WORST_FIRST, Finding, note
from iopath_bench.core.profile_schema import Profile
from iopath_bench.traits import less_of


def judge_fleet(
    read: list[SavedRun],
    damaged: dict[str, str],
    expected: Expected,
    now_s: float,
    profile: Profile,
) -> tuple[Fleet, list[Finding]]:
    """`damaged` gives the reason for each file that could not be read."""
    settings, histories = profile.fleet, histories_of(map(_without_links, read))
    latest = [runs[-1] for runs in histories]
    nodes = [node for runs in histories for node in runs] if settings.every_record else latest
    stale = stale_nodes(latest, now_s, settings)
    # The more figures are tested, the further some stray. Tails have room enough of their own.
    tested = sum(not one.is_tail for node in nodes for one in node.figures.values())
    chance = settings.false_alarm_fraction / max(2, tested)
    judged = [Peers(members, chance, profile) for members in groups_of(nodes)]
    outliers, remarks = list[Outlier](), list[Finding]()
    for number, peers in enumerate(judged, 1):
        outliers += _outliers(peers, number, stale)
        remarks += _group_findings(f"group {number}", peers)
        remarks += _lesser_build(number, judged, settings)
    fleet = Fleet(
        groups=tuple(map(_group, judged)),
        outliers=tuple(sorted(outliers, key=_badness)),
        damaged=tuple(damaged),
        superseded_count=len(read) - len(nodes),
        missing=missing_hosts(latest, expected),
    )
    absent = host_findings(latest, expected, fleet.missing)
    return fleet, [*_findings(fleet, len(nodes), damaged), *absent, *remarks]


def _without_links(node: SavedRun) -> SavedRun:
    """A link's speed is exact, and so a trait."""
    return replace(
        node, figures={k: f for k, f in node.figures.items() if k[0] != "link_bytes_per_s"}
    )


def _group(peers: Peers) -> Group:
    return Group(
        command=peers.nodes[0].command,
        hardware={name: trait.text for name, trait in peers.usual_hardware().items()},
        nodes=tuple(sorted(node.name for node in peers.nodes)),
        norms=peers.norms,
    )


def _outliers(peers: Peers, group: int, stale: dict[str, str]) -> Iterator[Outlier]:
    for node in peers.nodes:
        found = list(peers.reasons_of(node))
        if age := stale.get(node.source):
            found.append(Reason("unknown", "stale record", age))
        if reasons := tuple(sorted(found, key=lambda one: WORST_FIRST.index(one.status))):
            status = reasons[0].status
            yield Outlier(
                node=node.name, source=node.source, group=group, status=status, reasons=reasons
            )


def _badness(outlier: Outlier) -> tuple[int, float, str]:
    """What is broken or missing ranks as a shortfall of everything."""
    of_its_status = (one for one in outlier.reasons if one.status == outlier.status)
    shortfall = max(one.shortfall_fraction or 1 for one in of_its_status)
    return WORST_FIRST.index(outlier.status), -shortfall, outlier.node


def _group_findings(subject: str, peers: Peers) -> Iterator[Finding]:
    for one, count in peers.shared_troubles():
        example = f'"{one.subject}: {one.message}"'
        message = f"{count} of its {len(peers.nodes)} nodes have {one.id}, as in {example}"
        yield Finding("fleet.shared", one.status, subject, message, one.fix)
    if len(peers.nodes) == 1:
        why = "no other node has its hardware and ran the same command."
        message = f"{peers.nodes[0].name} was not compared: {why}"
        fix = "add a similar node's record, or set it against its own past with `iopath compare`."
        yield Finding("fleet.few-peers", "unknown", subject, message, fix)


def _lesser_build(number: int, judged: list[Peers], settings: FleetSettings) -> Iterator[Finding]:
    """It is another order, or a batch that all lack the same part. Only its owner knows which."""
    peers = judged[number - 1]
    own, first = peers.usual_hardware(), peers.nodes[0]
    for other_number, other in enumerate(judged, 1):
        theirs, their_first = other.usual_hardware(), other.nodes[0]
        is_kin = (first.command, own.get("CPU")) == (their_first.command, theirs.get("CPU"))
        if not (is_kin and first.gpu_models <= their_first.gpu_models):
            continue
        less = [name for name in less_of(own, theirs) if name not in settings.allow_less_hardware]
        if less and _should_match(peers, other):
            message = (
                f"{first.name} and its peers have less than group {other_number}: {less[0]}, "
                f"{own[less[0]].text} against {theirs[less[0]].text}."
            )
            allowing = f"fleet.allow_less_hardware = {json.dumps(less)}"
            fix = f"if they were ordered so, set {allowing} in a profile."
            yield Finding("fleet.lesser-build", "fail", f"group {number}", message, fix)
            return


def _should_match(lesser: Peers, other: Peers) -> bool:
    """Like servers are sold with 8 GPUs, 4 or none, and a few of any kind may have an upgrade."""
    own, theirs = (one.usual_hardware().get("GPUs") for one in (lesser, other))
    if own and theirs and theirs.amount and 2 * (own.amount or 0) <= theirs.amount:
        return len(other.nodes) > len(lesser.nodes)
    return 2 * len(other.nodes) >= len(lesser.nodes)


def _findings(fleet: Fleet, node_count: int, damaged: dict[str, str]) -> Iterator[Finding]:
    where = f"{units.count(node_count, 'node')} in {units.count(len(fleet.groups), 'group')}"
    verb = "stands" if len(fleet.outliers) < 2 else "stand"
    message = f"of {where}, {len(fleet.outliers) or 'none'} {verb} out."
    yield Finding("fleet.judged", "pass", "fleet", message)
    for one in fleet.outliers:
        message = " ".join(f"{reason.name}: {reason.text}" for reason in one.reasons)
        yield Finding("fleet.outlier", one.status, one.node, message)
    for source, why in damaged.items():
        fix = "that node was not judged: audit it again."
        yield Finding("fleet.damaged", "unknown", source, why.removeprefix(f"{source} "), fix)
    if fleet.superseded_count:
        message = f"{fleet.superseded_count} gave way to a later one of the same machine."
        yield note("fleet.superseded", "records", message, "to judge those too, add --all.")
