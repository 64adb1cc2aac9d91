"""Runs and fleets with known faults, made from two saved audits, for `compare` and `fleet`.

One audit is a real one, of a virtual disk. The other is of a simulated GPU server.
"""

import gzip
import json
import random
from pathlib import Path

import msgspec
from msgspec.structs import replace

from iopath_bench import Record, load_record, save_record
from iopath_bench.compare.judge.fleet.verdict import judge_fleet
from iopath_bench.compare.runs import run_of
from iopath_bench.core.findings import overall_status
from iopath_bench.core.profiles import load_profile

CODES = {"pass": 0, "warn": 0, "fail": 1, "unknown": 3}
VIRTUAL_DISK = load_record(Path(__file__).with_name("fleets_virtual_disk.json.gz"))
_SERVER = gzip.decompress(Path(__file__).with_name("fleets_gpu_server.json.gz").read_bytes())
_PROFILE = load_profile()

# A healthy node's rates vary by this much, as a standard deviation.
SPREADS = {"read": 0.04, "iops": 0.06, "copy": 0.01, "ceiling": 0.01, "decode": 0.03, "files": 0.04}
# By its place in the fleet: the name of what must be said of it, and how it is made.
PLANTED = {
    1: ("fio sequential-read", {"read": 0.5}),
    2: ("slowest", {"copy": 0.8}),
    3: ("ceiling", {"ceiling": 0.85}),
    4: ("GPUs", {"gpus": 7}),
    5: ("NVMe drives", {"drives": 3}),
    6: ("GPU links", {"last_link": 0.5}),
    7: ("GPU driver", {"machine": {"gpu_driver": "535.104.05"}}),
    8: ("memory", {"machine": {"memory_bytes": 94 * 10**9}}),
    10: ("fio random-read", {"iops": 0.22}),
}


def name_of(place):
    return f"node{place:05}"


def gpu_server(name, *, gpus=8, drives=4, last_link=1, machine=(), sample_count=5, **shares):
    """`last_link`, a GPU's, and the keys of `SPREADS` are shares of the usual speed."""
    audit, shares = json.loads(_SERVER), dict.fromkeys(SPREADS, 1) | shares
    pci, feed = audit["pci"], audit["feed"]

    def on_buses(model, first_bus, count):
        text = json.dumps(model)
        buses = (f"0000:{bus:02x}:00.0" for bus in range(first_bus, first_bus + count))
        return [json.loads(text.replace(model["address"], address)) for address in buses]

    gpu, _, drive, _, nic = audit["links"]
    devices = {one["address"]: one for one in pci["devices"]}
    audit["links"], pci["devices"] = [], []
    for link, bus, count in ((gpu, 0x10, gpus), (drive, 3, drives), (nic, 0x30, 1)):
        audit["links"] += on_buses(link, bus, count)
        pci["devices"] += on_buses(devices[link["address"]], bus, count)
    for owner, key in ((pci, "copies"), (audit["machine"], "gpus"), (audit["gpu_driver"], "cards")):
        owner[key] = on_buses(owner[key][0], 0x10, gpus)
    audit["links"][max(gpus - 1, 0)]["path_bytes_per_s"] *= last_link
    audit["machine"] |= {"hostname": name, **dict(machine)}

    for job, key in zip(audit["storage"], ("read", "iops"), strict=True):
        job["read_bytes_per_s"] *= shares[key]
        job["read_iops"] *= shares[key]
    for copy in pci["copies"]:
        copy["bytes_per_s"] *= shares["copy"]
    for stage, key in zip(feed["stages"], ("files", "decode", "copy"), strict=True):
        stage["samples_per_s"] *= shares[key]
    feed["ceiling_samples_per_s"] *= shares["ceiling"]
    feed["delivered_samples_per_s"] *= shares["ceiling"]
    audit["timeline"]["gpu"] = audit["timeline"]["gpu"][:1] * sample_count
    feed["trials"][1]["steps"] = feed["trials"][1]["steps"][:1] * sample_count
    return msgspec.convert(audit, Record)


def fleet_node(place, chance, planted=PLANTED, **options):
    """Every tenth is a smaller server, with half the speed."""
    is_small = place % 10 == 0
    shares = {
        name: (0.5 if is_small else 1) * chance.lognormvariate(0, spread)
        for name, spread in SPREADS.items()
    }
    build = {"gpus": 2, "drives": 1, "machine": {"cpu_model": "EPYC"}} if is_small else {}
    faults = planted.get(place, ("", {}))[1]
    return gpu_server(name_of(place), **shares | build | faults | options)


def write_fleet(folder, count, **options):
    chance = random.Random(0)
    return write_runs(folder, (fleet_node(place, chance, **options) for place in range(count)))


def write_runs(folder, records):
    folder.mkdir(exist_ok=True)
    for number, record in enumerate(records):
        save_record(record, folder / f"{number}.json")
    return folder


def judge_nodes(records):
    """The fleet's status and each outlier's, without the time that files take."""
    read = [run_of(record, f"{number}.json") for number, record in enumerate(records)]
    fleet, findings = judge_fleet(read, {}, None, 0, _PROFILE)
    return overall_status(findings), {one.node: one.status for one in fleet.outliers}


def on_host(record, name, **ids):
    return replace(record, machine=replace(record.machine, hostname=name, **ids))


def scaled(record, share, chance=None, spread=0.02):
    """Its fio reads. With `chance`, each job has its own noise of that standard deviation."""

    def job(one):
        factor = share * (chance.lognormvariate(0, spread) if chance else 1)
        return replace(
            one, read_bytes_per_s=one.read_bytes_per_s * factor, read_iops=one.read_iops * factor
        )

    return replace(record, storage=list(map(job, record.storage)))
