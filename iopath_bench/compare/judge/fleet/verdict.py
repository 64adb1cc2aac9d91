"""From the nodes to the fleet's groups, outliers and findings."""

import json
from collections.abc import Iterator

from iopath_bench.compare.judge.fleet import hosts
from iopath_bench.compare.judge.fleet.nodes import Node, groups_of
from iopath_bench.compare.judge.fleet.peers import Peers
from iopath_bench.compare.record import Fleet, Group, Oddity, Outlier
from iopath_bench.compare.settings import FleetSettings
from iopath_bench.core import units
from iopath_bench.core.findings import WORST_FIRST, Finding, worst
from iopath_bench.core.profile_schema import Profile
from iopath_bench.traits import less_of


def judge_fleet(
    read: list[Node],
    damaged: dict[str, str],
    expected: hosts.Expected,
    now_s: float,
    profile: Profile,
) -> tuple[Fleet, list[Finding]]:
    """`damaged` gives the reason for each file that could not be read."""
    settings, histories = profile.fleet, hosts.histories_of(read)
    latest = [runs[-1] for runs in histories]
    nodes = [node for runs in histories for node in runs] if settings.every_record else latest
    stale = hosts.stale_nodes(latest, now_s, settings)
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
        missing=hosts.missing_hosts(latest, expected),
    )
    absent = hosts.host_findings(latest, expected, fleet.missing)
    return fleet, [*_findings(fleet, len(nodes), damaged), *absent, *remarks]


def _group(peers: Peers) -> Group:
    return Group(
        command=peers.nodes[0].command,
        hardware={name: trait.text for name, trait in peers.usual_hardware().items()},
        nodes=tuple(sorted(node.name for node in peers.nodes)),
        norms=tuple(series.norm for series in peers.series.values()),
    )


def _outliers(peers: Peers, group: int, stale: dict[str, str]) -> Iterator[Outlier]:
    for node in peers.nodes:
        found = peers.oddities_of(node)
        if age := stale.get(node.source):
            found.append(Oddity(status="unknown", name="stale record", text=age))
        if found:
            yield Outlier(
                node=node.name,
                source=node.source,
                group=group,
                status=worst(one.status for one in found),
                oddities=tuple(sorted(found, key=lambda one: WORST_FIRST.index(one.status))),
            )


def _badness(outlier: Outlier) -> tuple[int, float, str]:
    """What is broken or missing ranks as a total loss."""
    of_its_status = (one for one in outlier.oddities if one.status == outlier.status)
    shortfall = max(one.shortfall_fraction or 1 for one in of_its_status)
    return WORST_FIRST.index(outlier.status), -shortfall, outlier.node


def _group_findings(subject: str, peers: Peers) -> Iterator[Finding]:
    for finding, count in peers.shared_troubles():
        yield Finding(
            id="fleet.shared",
            status=finding.status,
            subject=subject,
            message=f"{count} of its {len(peers.nodes)} nodes have {finding.id}, as in "
            f'"{finding.subject}: {finding.message}"',
            fix=finding.fix,
        )
    if len(peers.nodes) == 1:
        yield Finding(
            id="fleet.few-peers",
            status="unknown",
            subject=subject,
            message=f"{peers.nodes[0].name} was not compared: no other node has its hardware "
            "and ran the same command.",
            fix="add a like node's record, or set it against its own past with `iopath compare`.",
        )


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
                f"{first.name} and its like have less than group {other_number}: {less[0]}, "
                f"{own[less[0]].text} against {theirs[less[0]].text}."
            )
            allowing = f"fleet.allow_less_hardware = {json.dumps(less)}"
            yield Finding(
                id="fleet.lesser-build",
                status="fail",
                subject=f"group {number}",
                message=message,
                fix=f"if they were ordered so, set {allowing} in a profile.",
            )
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
    yield Finding(id="fleet.judged", status="pass", subject="fleet", message=message)
    for one in fleet.outliers:
        message = " ".join(f"{oddity.name}: {oddity.text}" for oddity in one.oddities)
        yield Finding(id="fleet.outlier", status=one.status, subject=one.node, message=message)
    for source, reason in damaged.items():
        yield Finding(
            id="fleet.damaged",
            status="unknown",
            subject=source,
            message=reason.removeprefix(f"{source} "),
            fix="that node was not judged: audit it again.",
        )
    if fleet.superseded_count:
        yield Finding(
            id="fleet.superseded",
            status="pass",
            subject="records",
            message=f"{fleet.superseded_count} gave way to a later one of the same machine.",
            fix="to judge those too, add --all.",
            advisory=True,
        )
