"""Has the node any GPU, and does the driver show them all? No check that is left out hides this."""

from collections.abc import Iterator

from iopath_bench.audit.settings import Expectations
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.record import Record
from iopath_bench.pcie.devices import is_nvswitch, is_training_gpu
from iopath_bench.pcie.inventory import parts_of
from iopath_bench.pcie.record import PciDevice
from iopath_bench.system.record.pci import NVIDIA

ASK_FOR_ALL = "in a container or a job, ask for all the GPUs. Otherwise see `dmesg` for its reason."
NOT_LISTED = Finding(
    "node.gpus-unknown",
    "unknown",
    "GPUs",
    "they could not be listed, so some may be missing.",
    "see `nvidia-smi` and `dmesg`.",
)
_VGA_CLASS = 0x0300
_LOOK_FOR_THEM = "see `lspci -d 10de:` and `dmesg`, and what was passed to this VM or container."


def gpus_on_the_bus(record: Record) -> list[PciDevice]:
    """With those that no longer answer. Beside NVIDIA's, another VGA card drives the display."""
    gpus = [one for one in _devices(record) if is_training_gpu(one) and not one.virtual_function]
    if any(gpu.vendor_id == NVIDIA for gpu in gpus):
        return [gpu for gpu in gpus if gpu.vendor_id == NVIDIA or gpu.class_code != _VGA_CLASS]
    return gpus


def has_nvswitches(record: Record) -> bool:
    return any(map(is_nvswitch, _devices(record)))


def _devices(record: Record) -> list[PciDevice]:
    return record.pci.devices if record.pci else []


def has_a_gpu(record: Record) -> bool:
    driver = record.gpu_driver
    return bool(gpus_on_the_bus(record) or (driver and (driver.cards or driver.unopened_count)))


def unlisted_gpus(record: Record, gpus: list[PciDevice]) -> Iterator[Finding]:
    listed = {card.address for card in (record.gpu_driver.cards if record.gpu_driver else ())}
    for gpu in gpus:
        if gpu.address not in listed:
            yield Finding(
                "gpu.unlisted",
                "unknown",
                f"GPU {gpu.address}",
                "it is on the bus, and its driver does not list it.",
                ASK_FOR_ALL,
                advisory=gpu.driver == "vfio-pci",  # it is set aside for a virtual machine
            )


def no_gpu_findings(record: Record, expect: Expectations) -> Iterator[Finding]:
    wanted = [one for one in expect.devices.values() if one.kind == "gpu"]
    others = sorted({part.link.name for part in parts_of(record, "gpu")})
    # A profile may name an accelerator that iopath does not know. `devices` judges that.
    if has_a_gpu(record) or (others and any(one.name or one.pci_id for one in wanted)):
        return
    message = "none was found, on the PCI bus or by a GPU driver."
    if others:
        message += f" Not counted: {units.series(others)}."
    if count := max((one.count for one in wanted), default=0):
        message += f" The profile or baseline expects {count}."
    elif has_nvswitches(record):
        message += " Yet it has the NVSwitches of a GPU board."
    is_cpu_node = bool(wanted) and not _expects_anything_of_gpus(expect)
    is_missing = count or has_nvswitches(record)
    fix = _LOOK_FOR_THEM if wanted or is_missing else "on a CPU node, add `--profile cpu-node`."
    yield Finding(
        "node.no-gpu",
        "fail" if is_missing else "pass" if is_cpu_node else "unknown",
        "GPUs",
        message,
        None if is_cpu_node and not is_missing else fix,
        advisory=is_cpu_node and not is_missing,
    )


def _expects_anything_of_gpus(expect: Expectations) -> bool:
    floors = expect.at_least
    return any(
        (expect.ecc, floors.gpu_memory_bytes, floors.active_nvlinks, floors.copy_bytes_per_s)
    )
