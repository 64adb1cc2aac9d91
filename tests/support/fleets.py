"""A made-up fleet of two kinds of server, with known outliers."""

import random

from iopath_bench.compare.judge.fleet.nodes import node_of
from iopath_bench.compare.judge.fleet.verdict import judge_fleet
from iopath_bench.core.findings import overall_status
from iopath_bench.core.record_files import encode_record
from tests.support import nodes

# A sound node's rates vary by this much, as a standard deviation.
SPREADS = {"read": 0.04, "iops": 0.06, "copy": 0.01, "ceiling": 0.01, "decode": 0.03, "files": 0.04}
# By its place in the fleet: the name of what must be said of it, and how it is made.
PLANTED = {
    1: ("fio sequential-read", {"read": 3.2e9}),
    2: ("slowest copy to a GPU", {"copy": 20e9}),
    3: ("ceiling", {"ceiling": 3400}),
    4: ("GPUs", {"tree": nodes.server(gpus=7, drives=4)}),
    5: ("NVMe drives", {"tree": nodes.server(gpus=8, drives=3)}),
    6: ("GPU links", {"tree": nodes.server(gpus=8, drives=4, slow_gpu=(4, 8))}),
    7: ("GPU driver", {"machine_changes": {"gpu_driver": "535.104.05"}}),
    8: ("memory", {"machine_changes": {"memory_bytes": 94 * 10**9}}),
    10: ("fio random-read", {"iops": 2e5}),
}
_LARGE, _SMALL = nodes.server(gpus=8, drives=4), nodes.server(gpus=2, drives=1)


def name_of(place):
    return f"node{place:05}"


def make_node(place, chance, planted=PLANTED, sample_count=5):
    """Every tenth is a smaller server, with half the speed."""
    is_small = place % 10 == 0
    usual = {
        name: nodes.RATES[name] * (0.5 if is_small else 1) * chance.lognormvariate(0, spread)
        for name, spread in SPREADS.items()
    }
    kind = (
        {"tree": _SMALL, "machine_changes": {"cpu_model": "EPYC"}} if is_small else {"tree": _LARGE}
    )
    changes = planted.get(place, ("", {}))[1]
    return nodes.judged(
        nodes.measured(name_of(place), sample_count=sample_count, **usual | kind | changes)
    )


def write_fleet(folder, count, seed=0, **options):
    chance = random.Random(seed)
    for place in range(count):
        record = make_node(place, chance, **options)
        (folder / f"{name_of(place)}.json").write_bytes(encode_record(record))
    return folder


def judge_nodes(records):
    """The fleet's status and each outlier's, without the time that files take."""
    read = [node_of(record, f"{number}.json") for number, record in enumerate(records)]
    fleet, findings = judge_fleet(read, {}, None, 0, nodes.DEFAULT)
    return overall_status(findings), {one.node: one.status for one in fleet.outliers}
