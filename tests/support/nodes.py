"""Synthetic audits of GPU servers, judged by the real judges."""

import math

import msgspec
from msgspec.structs import replace

from benchmarks.rigs.pci import Part, port, switch, tree_of
from iopath_bench.audit.judge.checks import Attempt, judge_checks
from iopath_bench.audit.report.audit import record_view as audit_view
from iopath_bench.audit.report.suite import record_view as suite_view
from iopath_bench.core.findings import overall_status
from iopath_bench.core.profiles import load_profile
from iopath_bench.pcie.judge.coverage import coverage_findings
from iopath_bench.pcie.judge.findings import link_findings
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.judge.verdicts import judge_links
from iopath_bench.pcie.record import GpuCopy
from iopath_bench.pipeline.judge.diagnosis import diagnose
from iopath_bench.storage.record import StorageResult
from iopath_bench.system.record.gpu import GpuDriver, GpuHealth
from iopath_bench.system.record.host import Host, NumaNode
from iopath_bench.system.record.machine import Gpu
from iopath_bench.system.record.timeline import GpuSample, Step, Timeline
from iopath_bench.system.record.volume import HugePages, Layer, Volume
from tests.support.feeds import judged_feed, machine, trial
from tests.support.records import record

DEFAULT = load_profile()
RATES = {"read": 6.5e9, "iops": 9e5, "copy": 25e9, "ceiling": 4000, "decode": 6000, "files": 9000}


def server(gpus=2, drives=2, slow_gpu=None, shares_a_switch=False):
    """`slow_gpu` is the link of the last one."""
    cards = [Part("gpu", (4, 16), slow_gpu if n == gpus - 1 else None) for n in range(gpus)]
    disks = [port((4, 4), Part("nvme", (4, 4))) for _ in range(drives)]
    slots = [port((4, 16), card) for card in cards]
    if shares_a_switch:
        slots[0] = port((4, 16), switch((4, 16), slots[0], disks.pop(0)))
    roots = [*slots, *disks, port((4, 16), Part("nic", (4, 16)))]
    return tree_of(roots)


def card(address, **changes):
    fields = {
        "name": "A100",
        "has_ecc_on": True,
        "corrected_errors": 0,
        "uncorrected_errors": 0,
        "nvlinks": 12,
        "active_nvlinks": 12,
        "throttles": (),
        "temperature_c": 35,
        "slowdown_temperature_c": 89,
        "power_state": 0,
        "power_limit_w": 400,
        "default_power_limit_w": 400,
        "process_count": 0,
    }
    return GpuHealth(address=address, **fields | changes)


def host(**changes):
    fields = {
        "governors": ("performance",),
        "frequency_driver": "intel_pstate",
        "numa_nodes": (NumaNode(number=0, cpu_count=16, memory_bytes=10**11),),
        "shared_memory_bytes": 5 * 10**10,
        "huge_pages": HugePages(transparent="madvise", reserved_bytes=0),
        "is_clock_synced": True,
        "versions": {"torch": "2.11.0"},
    }
    return Host(**fields | changes)


def fio_result(pattern, bytes_per_s, request_bytes):
    return StorageResult(
        name=pattern,
        complete=True,
        pattern=pattern,
        read_bytes_per_s=bytes_per_s,
        read_iops=bytes_per_s / request_bytes,
        write_bytes_per_s=0,
        write_iops=0,
        request_bytes=request_bytes,
        variation_fraction=0.02,
    )


def measured(name="node1", tree=None, *, sample_count=50, machine_changes=None, **rates):
    """An audit's record, before it is judged. The keywords change `RATES`."""
    rates, tree = RATES | rates, tree or server()
    addresses = {
        kind: [one.address for one in tree.devices if one.class_code == code]
        for kind, code in (("gpu", 0x0302), ("nvme", 0x0108))
    }
    copies = tuple(GpuCopy(address=one, bytes_per_s=rates["copy"]) for one in addresses["gpu"])
    gpus = [Gpu(address=one, name="A100", memory_bytes=85 * 10**9) for one in addresses["gpu"]]
    fields = {"hostname": name, "cpu_model": "Xeon", "gpus": gpus, "gpu_driver": "580.65.06"}
    node = machine(**fields | (machine_changes or {}))
    drive = Layer(name="nvme0n1", kind="drive", transport="nvme", pci_address=addresses["nvme"][0])
    feed = _feed(rates, sample_count)
    return record(
        "audit",
        settings={t: msgspec.to_builtins(getattr(DEFAULT, t)) for t in ("storage", "saturate")},
        machine=node,
        host=host(),
        gpu_driver=GpuDriver(
            cuda_version="13.0", cards=tuple(map(card, addresses["gpu"])), xids=()
        ),
        pci=replace(tree, copies=copies),
        links=judge_links(Topology(tree.devices), copies),
        storage=[
            fio_result("sequential-read", rates["read"], 2**20),
            fio_result("random-read", rates["iops"] * 4096, 4096),
        ],
        volume=Volume(
            path="/data",
            mount_point="/data",
            filesystem="xfs",
            source="/dev/nvme0n1",
            options=["rw"],
            medium="local",
            layers=(drive,),
        ),
        feed=feed,
        timeline=Timeline(host=[], gpu=_gpu_samples(addresses["gpu"][:1], feed, sample_count)),
    )


def _feed(rates, step_count):
    rate = min(rates["ceiling"], rates["decode"], rates["files"])
    is_cpu = rate == rates["decode"]
    cores = {"job_cores": 15.8 if is_cpu else 4, "free_cores": 0.1 if is_cpu else 12}
    busy = {"gpu_utilization_fraction": rate / rates["ceiling"], "storage_read_fraction": 1}
    steps = [
        Step(time_s=10 * n / step_count, samples=round(10 * rate / step_count), wait_s=0)
        for n in range(1, step_count + 1)
    ]
    files = rates["files"]
    return judged_feed(
        trial("ceiling", rates["ceiling"], gpu_utilization_fraction=1),
        replace(trial("delivered", rate, **cores, **busy), steps=steps),
        trial("decode", rates["decode"], job_cores=15.8, free_cores=0.1),
        trial("storage", files, readers=16, job_cores=1, free_cores=15),
        trial("storage-more-readers", 4 * files, readers=64, job_cores=1, free_cores=15),
        trial("copy", rates["copy"] / 602_112),
    )


def _gpu_samples(addresses, feed, count):
    return [
        GpuSample(
            time_s=10 * n / count,
            address=address,
            utilization_fraction=(1 - feed.starved_fraction) * (0.9 + 0.1 * math.sin(n)),
            sm_activity_fraction=None,
            power_w=300,
            sm_clock_hz=1.4e9,
            temperature_c=60,
            power_state=0,
            throttles=("power-cap",),
        )
        for address in addresses
        for n in range(1, count + 1)
    ]


def judged(audit, profile=DEFAULT, **attempts):
    """The keywords replace what a probe brought back."""
    of_links = [
        *coverage_findings(audit.pci, audit.links),
        *link_findings(Topology(audit.pci.devices), audit.links),
    ]
    of_feed = diagnose(audit, profile).findings
    found = {"links": of_links, "copy": of_links, "feed": of_feed}
    probes = ("host", "gpus", "links", "copy", "storage", "feed")
    attempts = {probe: Attempt(found.get(probe, [])) for probe in probes} | attempts
    audit.checks, audit.findings = judge_checks(audit, attempts, profile.audit)
    audit.status = overall_status(audit.findings)
    return audit


def verdict(audit):
    """The report's first line."""
    view = suite_view if audit.command == "suite" else audit_view
    return next(view(audit)).text


def expecting(**expect):
    return load_profile(audit={"expect": expect})


def troubles(audit):
    """The findings that count, and are no pass."""
    return {
        one.id: one.status for one in audit.findings if one.status != "pass" and not one.advisory
    }
