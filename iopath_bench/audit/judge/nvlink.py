"""What is wrong with one GPU's NVLinks, or with the fabric that they join."""

import re
from collections.abc import Iterator

from iopath_bench.audit.judge.outcomes import Fault
from iopath_bench.core.findings import Status
from iopath_bench.system.record.gpu import FabricFault, GpuHealth

# Modules whose NVLinks are wired into the board. "NVL" and "PCIe" cards need a bridge, and
# a vGPU, such as H100-80C, may be a share of one.
_ON_A_BOARD = re.compile(
    r"SXM|HBM[23]|\b(H100|H200|H800|H20|G?B[123]00)\b(?!.*(NVL|PCIe|CNX|-\d+C))"
)
# Those that use every link under NVSwitches. Export models and older boards leave some out.
_USES_EVERY_LINK = re.compile(r"A100-SXM|\b(H100|H200|G?B[123]00)\b")
_FULL_BOARD_GPUS = 8
_SEE_THE_LINKS = "see `nvidia-smi nvlink -s`, and the fabric manager; reseat its bridge or board."
_SEE_THE_FABRIC = "see Fabric in `nvidia-smi -q`, and `systemctl status nvidia-fabricmanager`."
_FABRIC_FAULTS: dict[FabricFault, tuple[Status, str]] = {
    "degraded-bandwidth": ("fail", "has degraded bandwidth"),
    "route-unhealthy": ("fail", "has an unhealthy route"),
    "incorrect-configuration": ("fail", "is configured incorrectly"),
    "unhealthy": ("fail", "is unhealthy"),
    "route-recovery": ("warn", "is recovering a route"),
    "access-timeout-recovery": ("warn", "is recovering from an access timeout"),
}


def fabric_faults(card: GpuHealth, gpu_count: int) -> Iterator[Fault]:
    if card.has_joined_its_fabric is False:
        message = "it has not joined its NVLink fabric, so CUDA cannot start."
        yield Fault("gpu.fabric", "fail", message, _SEE_THE_FABRIC)
    is_cut_off_by_design = gpu_count == 1 and not card.active_nvlinks
    for fault in card.fabric_faults or ():
        status, what = _FABRIC_FAULTS[fault]
        status = "warn" if is_cut_off_by_design else status
        yield Fault("gpu.fabric-health", status, f"its NVLink fabric {what}.", _SEE_THE_FABRIC)


def nvlink_faults(
    card: GpuHealth, peers: tuple[GpuHealth, ...], gpu_count: int, has_switches: bool
) -> Iterator[Fault]:
    """With no bridge fitted, or alone in a VM, all of a card's NVLinks are rightly down."""
    if card.has_mig_on:
        return
    active, name = card.active_nvlinks, card.name or ""
    most = max(peer.active_nvlinks or 0 for peer in peers if peer.name == card.name)
    needs_links = gpu_count > 1 and (has_switches or bool(_ON_A_BOARD.search(name)))
    # A VM with a part of a board may be given only some of the switches.
    has_every_switch = gpu_count >= _FULL_BOARD_GPUS or card.has_joined_its_fabric
    if active is None:
        if needs_links and _ON_A_BOARD.search(name):
            message = "its board has NVLinks, and the driver shows none: all may be down."
            yield Fault("gpu.nvlink-unreadable", "unknown", message, _SEE_THE_LINKS)
    elif active < most:
        message = f"{active} of its NVLinks are up, where a peer has {most}."
        status: Status = "fail" if active or needs_links else "warn"
        yield Fault("gpu.nvlink-down", status, message, _SEE_THE_LINKS)
    elif active == 0 and needs_links:
        message = "none of its NVLinks is up, so it reaches the other GPUs only over PCIe."
        yield Fault("gpu.nvlink-down", "fail", message, _SEE_THE_LINKS)
    elif 0 < active < (card.nvlinks or 0):
        message = f"{active} of its {card.nvlinks} NVLinks are up, as on its peers."
        if needs_links and has_every_switch and _USES_EVERY_LINK.search(name):
            fix = "a sound board uses them all: look for a failed NVSwitch in `dmesg`."
            yield Fault("gpu.nvlink-down", "fail", message, fix)
        else:
            yield Fault(
                "gpu.nvlink-unused", "pass", message, "the board may wire no more than that."
            )
