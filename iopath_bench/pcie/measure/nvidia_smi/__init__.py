"""GPUs' links from saved `nvidia-smi -q`, `-q -x` or `--query-gpu` output."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from iopath_bench.pcie.measure.appearances import fullest
from iopath_bench.pcie.measure.lspci.splices import SNIP
from iopath_bench.pcie.measure.nvidia_smi import formats
from iopath_bench.pcie.measure.nvidia_smi.formats import GEN, MAX_GEN, MAX_WIDTH, WIDTH
from iopath_bench.pcie.measure.registers import Register
from iopath_bench.pcie.record import Excerpt, PciDevice, PciTree, stand_in_address
from iopath_bench.system.record.pci import ADDRESS, NVIDIA, SPEEDS_GTS, normal_address

Reading = dict[str, str]
_3D_CONTROLLER = 0x0302
_MIN_BUSY_PERCENT = 50
_FULL_POWER_STATES = ("P0", "P1", "P2")
_FIGURES = {
    GEN: "the current PCIe generation",
    MAX_GEN: "the maximum PCIe generation",
    WIDTH: "the current link width",
    MAX_WIDTH: "the maximum link width",
}
_LOST = re.compile(rf"Unable to determine the device handle for GPU ?(?:\d+: )?({ADDRESS})")
_CHOSEN_GPUS = re.compile(r"nvidia-smi [^\n|]*(?<= )(?:-i|--id)\b")
_LAST_SECTION = re.compile(r"\n[ \t]*(?:Processes|</gpu>)")


def parse_nvidia_smi(text: str) -> PciTree | None:
    tree = _tree(text, [text])
    if tree and tree.missing_gpus:  # what follows a cut may be of one of those
        return replace(_tree(text, SNIP.split(text)) or tree, missing_gpus=tree.missing_gpus)
    return tree


def _tree(text: str, parts: list[str]) -> PciTree | None:
    fields: list[formats.Field] = []
    for part in parts:
        fields += [(formats.NEXT_GPU, ""), *formats.text_fields(part), *formats.xml_fields(part)]
    fields += formats.csv_fields(text)
    appearances: dict[str, list[PciDevice]] = {}
    for reading in _readings(fields):
        number = _number(reading, formats.INDEX)
        address = normal_address(reading.get(formats.BUS_ID, "")) or stand_in_address(
            len(appearances) if number is None else number
        )
        appearances.setdefault(address, []).append(_gpu(address, reading))
    for address in filter(None, map(normal_address, _LOST.findall(text))):
        appearances.setdefault(address, []).append(lost_gpu(address))
    if not appearances:
        return None
    attached = _number(dict(fields), formats.COUNT) or 0
    # `-i 3` prints one whole GPU, under the count of them all.
    is_one_whole = len(appearances) == 1 and _LAST_SECTION.search(text) and not SNIP.search(text)
    is_chosen = is_one_whole or _CHOSEN_GPUS.search(text)
    return PciTree(
        devices=list(map(fullest, appearances.values())),
        sources=("nvidia-smi",),
        missing_gpus=0 if is_chosen else max(0, attached - len(appearances)),
    )


def lost_gpu(address: str) -> PciDevice:
    return PciDevice(
        address=address, class_code=_3D_CONTROLLER, vendor_id=NVIDIA, unreadable="lost"
    )


def _readings(fields: Iterable[formats.Field]) -> list[Reading]:
    """Where grep has dropped the headings, a field that comes again begins the next GPU."""
    readings: list[Reading] = [{}]
    for name, value in fields:
        last = readings[-1]
        comes_again = name in last and (name in _FIGURES or name == formats.NAME)
        is_elsewhere = name == formats.BUS_ID and last.get(name, value) != value
        if name == formats.NEXT_GPU or comes_again or is_elsewhere:
            readings.append({})
        readings[-1].setdefault(name, value)
    return [one for one in readings if one.keys() & {formats.BUS_ID, *_FIGURES}]


def _gpu(address: str, reading: Reading) -> PciDevice:
    current = Register(_speed(reading, GEN), _number(reading, WIDTH)).link
    # nvidia-smi's maximum generation is the lesser of the card's and the slot's.
    maximum = Register(_speed(reading, MAX_GEN), _number(reading, MAX_WIDTH)).link
    own_gts = _speed(reading, formats.GPU_MAX_GEN)
    is_whole = current is not None and maximum is not None
    is_busy = (_number(reading, formats.UTILIZATION) or 0) >= _MIN_BUSY_PERCENT
    return PciDevice(
        address=address,
        name=reading.get(formats.NAME, "")[:200],
        class_code=_3D_CONTROLLER,
        vendor_id=NVIDIA,
        unreadable=None if is_whole else "not-shown",
        excerpt=None if is_whole else _excerpt(reading),
        current=current,
        advertised=maximum,
        supported_gts=own_gts,
        port_gts=maximum.gts if maximum and own_gts and own_gts > maximum.gts else None,
        under_load=is_busy and reading.get(formats.STATE, "P0") in _FULL_POWER_STATES,
    )


def _excerpt(reading: Reading) -> Excerpt:
    now, most = (
        " ".join(f"{mark}{n}" for mark, name in names if (n := _number(reading, name)))
        for names in ((("Gen", GEN), ("x", WIDTH)), (("Gen", MAX_GEN), ("x", MAX_WIDTH)))
    )
    return Excerpt(
        lacks=tuple(words for name, words in _FIGURES.items() if not _number(reading, name))
        or ("a valid generation and width",),
        shows=", and ".join(filter(None, (now, most and f"a maximum of {most}"))) or None,
    )


def _number(reading: Reading, name: str) -> int | None:
    digits = re.fullmatch(r"(\d{1,4})(?: %)?", reading.get(name, ""))
    return int(digits[1]) if digits else None


def _speed(reading: Reading, name: str) -> float | None:
    generation = _number(reading, name)
    return SPEEDS_GTS[generation - 1] if generation and generation <= len(SPEEDS_GTS) else None
