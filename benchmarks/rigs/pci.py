"""Synthetic PCI trees, written out as lspci and sysfs would show them."""

from dataclasses import dataclass, field

from benchmarks.rigs.trees import link_to, write_tree
from iopath_bench import check_links
from iopath_bench.pcie.measure.lspci import parse_lspci
from iopath_bench.system.record.pci import SPEEDS_GTS

# Class name and number, vendor and model, and their ids.
PARTS = {
    "gpu": ("3D controller", 0x0302, "NVIDIA Corporation GA100", 0x10DE, 0x20B0),
    "audio": ("Audio device", 0x0403, "NVIDIA Corporation Audio", 0x10DE, 0x1AEF),
    "nvme": ("Non-Volatile memory controller", 0x0108, "Samsung PM173X", 0x144D, 0xA824),
    "nic": ("Ethernet controller", 0x0200, "Mellanox ConnectX-6", 0x15B3, 0x101B),
    "usb": ("USB controller", 0x0C03, "ASMedia ASM1142", 0x1B21, 0x1242),
    "bmc": ("VGA compatible controller", 0x0300, "ASPEED Graphics", 0x1A03, 0x2000),
    "bridge": ("PCI bridge", 0x0604, "PLX PEX 8747", 0x10B5, 0x8747),
    "amd-gpu": ("Display controller", 0x0380, "ATI Technologies Navi", 0x1002, 0x73BF),
    "amd-bridge": ("PCI bridge", 0x0604, "ATI Technologies Navi Switch", 0x1002, 0x1478),
    "amd-uplink": ("PCI bridge", 0x0604, "Advanced Micro Devices, Inc. [AMD]", 0x1022, 0x14C7),
    "x570": ("PCI bridge", 0x0604, "Advanced Micro Devices, Inc. [AMD]", 0x1022, 0x57AD),
    "arc": ("VGA compatible controller", 0x0300, "Intel Corporation Arc", 0x8086, 0x56A0),
    "arc-bridge": ("PCI bridge", 0x0604, "Intel Corporation Arc Switch", 0x8086, 0x4FA0),
    "thunderbolt": ("PCI bridge", 0x0604, "Intel Corporation Thunderbolt 3", 0x8086, 0x15EA),
}
_TYPES = {"root": "Root Port (Slot+)", "up": "Upstream Port", "down": "Downstream Port (Slot+)"}


@dataclass(eq=False)
class Part:
    """Links are (generation, width)."""

    kind: str
    capable: tuple
    current: tuple | None = None
    role: str = "endpoint"
    below: list = field(default_factory=list)
    supported: int | None = None
    target: int | None = None
    speed_disabled: bool = False
    numa: int = 0
    payload: int = 256
    acs: bool = False
    dead: bool = False
    address: str = ""
    secondary: int = 0

    def walk(self):
        yield self
        for part in self.below:
            yield from part.walk()


def lesser(one, other):
    return min(one[0], other[0]), min(one[1], other[1])


def port(capable, *functions, role="root", kind="bridge", **details):
    """The link trains to the lesser of its ends, unless the device says otherwise."""
    for part in functions:
        part.current = part.current or lesser(capable, part.capable)
    current = functions[0].current if functions else (1, 0)
    return Part(kind, capable, current, role, list(functions), **details)


def switch(capable, *ports, current=None, kind="bridge"):
    for one in ports:
        one.role = "down"
    return Part(kind, capable, current, "up", list(ports))


def numbered(roots, domain=0):
    next_bus = iter(range(1, 256))

    def number(part, bus, slot, function):
        part.address = f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"
        if part.role != "endpoint":
            part.secondary = next(next_bus)
            for index, child in enumerate(part.below):
                number(child, part.secondary, *((index, 0) if part.role == "up" else (0, index)))

    for slot, root in enumerate(roots):
        number(root, 0, slot, 0)
    return sorted((part for root in roots for part in root.walk()), key=lambda part: part.address)


def _speed(generation):
    return f"{SPEEDS_GTS[generation - 1]:g}GT/s" if generation else "unknown"


def lspci_text(roots, *, numbers=True, domain=0):
    return "".join(_lspci_block(part, numbers) for part in numbered(roots, domain))


def _lspci_block(part, numbers):
    class_name, class_code, name, vendor, device = PARTS[part.kind]
    class_id, ids = (
        (f" [{class_code:04x}]", f" [{vendor:04x}:{device:04x}]") if numbers else ("", "")
    )
    header = f"{part.address} {class_name}{class_id}: {name}{ids}"
    if part.dead:
        return f"{header} (rev ff) (prog-if ff)\n\t!!! Unknown header type 7f\n\n"
    redirect = "+" if part.acs else "-"
    lines = [
        f"{header} (rev a1)",
        "Status: Cap+ 66MHz- UDF- FastB2B-",
        f"NUMA node: {part.numa}",
        *[f"Bus: primary=00, secondary={part.secondary:02x}, subordinate=ff"]
        * bool(part.secondary),
        f"Capabilities: [60] Express (v2) {_TYPES.get(part.role, 'Endpoint')}, MSI 00",
        "\tDevCap:\tMaxPayload 1024 bytes, PhantFunc 0",
        "\tDevCtl:\tCorrErr+ NonFatalErr+ FatalErr+ UnsupReq+",
        f"\t\tMaxPayload {part.payload} bytes, MaxReadReq 512 bytes",
        f"\tLnkCap:\tPort #0, Speed {_speed(part.capable[0])}, Width x{part.capable[1]}, ASPM L1",
        f"\tLnkSta:\tSpeed {_speed(part.current[0])} (ok), Width x{part.current[1]} (ok)",
        f"\t\tTrErr- Train- SlotClk+ DLActive{'+' if part.below else '-'} BWMgmt- ABWMgmt-",
        f"\tLnkCap2: Supported Link Speeds: 2.5-{_speed(part.supported or part.capable[0])}, DRS-",
        f"\tLnkCtl2: Target Link Speed: {_speed(part.target or part.capable[0])}, "
        f"EnterCompliance- SpeedDis{'+' if part.speed_disabled else '-'}",
        "Capabilities: [140 v1] Device Serial Number 12-34-56-78-9a-bc-de-f0",
        "Capabilities: [150 v1] Access Control Services",
        "\tACSCap:\tSrcValid+ TransBlk+ ReqRedir+ CmpltRedir+",
        f"\tACSCtl:\tSrcValid+ TransBlk- ReqRedir{redirect} CmpltRedir{redirect}",
        "Kernel driver in use: some-driver",
    ]
    return "\n\t".join(lines) + "\n\n"


def write_sysfs(roots, folder, domain=0):
    def write(part, above):
        _, class_code, _, vendor, device = PARTS[part.kind]
        here = f"{above}/{part.address}"
        files = {
            "vendor": f"0x{vendor:04x}",
            "device": f"0x{device:04x}",
            "class": f"0x{class_code:04x}00",
            "numa_node": part.numa,
        }
        for which, (generation, width) in (("current", part.current), ("max", part.capable)):
            is_known = generation and not part.dead
            speed = f"{SPEEDS_GTS[generation - 1]:.1f} GT/s PCIe" if is_known else "Unknown"
            files |= {f"{which}_link_speed": speed, f"{which}_link_width": 63 * part.dead or width}
        write_tree(folder / here, files)
        link_to(f"../../../{here}", folder / "bus/pci/devices" / part.address)
        for child in part.below:
            write(child, here)

    numbered(roots, domain)
    for root in roots:
        write(root, f"devices/pci{domain:04x}:00")
    return folder


def tree_of(roots):
    [(_, tree)] = parse_lspci(lspci_text(roots))
    return tree


def judge_text(text, folder, **options):
    path = folder / "lspci.txt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return check_links(path, **options)


def verdicts(record):
    return {link.address: link.verdict for link in record.links}


def link_of(record, part):
    [link] = [link for link in record.links if link.address == part.address]
    return link


def findings(record, finding_id):
    return [finding for finding in record.findings if finding.id == finding_id]
