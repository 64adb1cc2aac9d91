"""GPUs' links from saved `nvidia-smi -q`, `-q -x` or `--query-gpu` output.

Each format is read as a stream of fields. grep may have dropped the headings between GPUs, so a
field that comes again begins the next one.
"""

import re
from collections.abc import Iterable, Iterator

from iopath_bench.pcie.devices import CONTROLLER_3D
from iopath_bench.pcie.measure.registers import Register
from iopath_bench.pcie.measure.sightings import SNIP, lost_gpu, merged
from iopath_bench.pcie.record import Excerpt, PciDevice, PciTree
from iopath_bench.system.record.pci import ADDRESS, NVIDIA, normal_address, speed_of

Field = tuple[str, str]
Reading = dict[str, str]
# Fields go by their `--query-gpu` names.
BUS_ID, INDEX, NAME, COUNT = "pci.bus_id", "index", "name", "count"
STATE, UTILIZATION = "pstate", "utilization.gpu"
GEN, MAX_GEN, GPU_MAX_GEN = "pcie.link.gen.current", "pcie.link.gen.max", "pcie.link.gen.gpumax"
WIDTH, MAX_WIDTH = "pcie.link.width.current", "pcie.link.width.max"
_NEXT_GPU = ("next", "")
_FIGURES = {
    GEN: "the current PCIe generation",
    MAX_GEN: "the maximum PCIe generation",
    WIDTH: "the current link width",
    MAX_WIDTH: "the maximum link width",
}
_TEXT_NAMES = {
    "Attached GPUs": COUNT,
    "Bus Id": BUS_ID,
    "Product Name": NAME,
    "Performance State": STATE,
    "Gpu": UTILIZATION,
    "GPU": UTILIZATION,
    "Device Max": GPU_MAX_GEN,
}
_XML_NAMES = {
    "attached_gpus": COUNT,
    "pci_bus_id": BUS_ID,
    "product_name": NAME,
    "performance_state": STATE,
    "gpu_util": UTILIZATION,
    "current_link_gen": GEN,
    "max_link_gen": MAX_GEN,
    "max_device_link_gen": GPU_MAX_GEN,
    "current_link_width": WIDTH,
    "max_link_width": MAX_WIDTH,
}
_CSV_NAMES = {"gpu_bus_id": BUS_ID, "gpu_name": NAME, "pcie.link.gen.gpucurrent": GEN}

_REMARK = r"[ \t]+(?:<[-=<]|←|# ).*"  # people point at the odd figure
# `Max` and `Current` recur under many headings, which grep drops. The value tells them apart.
_TEXT_LINE = re.compile(
    rf"\n[ \t]*+(?:GPU (?P<heading>{ADDRESS})[ \t]*$"
    rf"|(?P<key>{'|'.join(_TEXT_NAMES)})[ \t]+: (?P<value>.*)"
    rf"|(?P<which>Max|Current)[ \t]*: (?P<number>\d\d?x|[1-7])(?:{_REMARK}|[ \t]*)$)",
    re.MULTILINE,
)
# Not an XML parser, which would refuse a document that was grepped or cut.
_XML_TAG = re.compile(rf'<(?:gpu id="({ADDRESS})"|({"|".join(_XML_NAMES)})>([^<\n]*)<)')
_CSV_QUERY = re.compile(r"--query-gpu[= ]['\"]?([\w.,]+)")
_CSV_LINK_COLUMN = re.compile(r"pcie\.link\.[\w.]+", re.IGNORECASE)
_CSV_SEPARATOR = re.compile(r"[,;\t]")  # the last two, from a spreadsheet
_CSV_FIGURE = re.compile(r"\d*|\[.*\]|N/A")
_LOST = re.compile(rf"Unable to determine the device handle for GPU ?(?:\d+: )?({ADDRESS})")
_CHOSEN_GPUS = re.compile(r"nvidia-smi [^\n|]*(?<= )(?:-i|--id)\b")
_LAST_SECTION = re.compile(r"\n[ \t]*(?:Processes|</gpu>)")
_MIN_BUSY_PERCENT = 50
_FULL_POWER_STATES = ("P0", "P1", "P2")


def parse_nvidia_smi(text: str) -> PciTree:
    """A GPU with no bus id has `#` and its number for an address."""
    gpus, attached = _gpus(text, [text])
    # `-i 3` prints one whole GPU, under the count of them all.
    is_one_whole = len(gpus) == 1 and _LAST_SECTION.search(text) and not SNIP.search(text)
    missing = 0
    if gpus and attached > len(gpus) and not (is_one_whole or _CHOSEN_GPUS.search(text)):
        missing = attached - len(gpus)
        gpus, _ = _gpus(text, SNIP.split(text))  # what follows a cut may be of one of those
    return PciTree(devices=gpus, sources=("nvidia-smi",) if gpus else (), missing_gpus=missing)


def _gpus(text: str, parts: list[str]) -> tuple[list[PciDevice], int]:
    """Those that it shows, and how many it says that there are."""
    fields = [one for part in parts for one in (_NEXT_GPU, *_text_fields(part), *_xml_fields(part))]
    fields += _csv_fields(text)
    sightings, addresses = [], set[str]()
    for reading in _readings(fields):
        number = _number(reading, INDEX)
        address = normal_address(reading.get(BUS_ID, ""))
        addresses.add(address := address or f"#{len(addresses) if number is None else number}")
        sightings.append(_gpu(address, reading))
    sightings += map(lost_gpu, filter(None, map(normal_address, _LOST.findall(text))))
    return list(merged(sightings).values()), _number(dict(fields), COUNT) or 0


def _text_fields(text: str) -> Iterator[Field]:
    previous = None
    for line in _TEXT_LINE.finditer(f"\n{text}"):
        if line["heading"]:
            yield from (_NEXT_GPU, (BUS_ID, line["heading"]))
        elif line["key"]:
            yield _TEXT_NAMES[line["key"]], line["value"].strip()
        elif line["number"].endswith("x"):
            yield (previous := MAX_WIDTH if line["which"] == "Max" else WIDTH), line["number"][:-1]
        elif line.end() <= len(text) or previous not in (GEN, MAX_WIDTH):  # else it is a cut `16x`
            yield (previous := MAX_GEN if line["which"] == "Max" else GEN), line["number"]


def _xml_fields(text: str) -> Iterator[Field]:
    for address, tag, value in _XML_TAG.findall(text):
        if address:
            yield from (_NEXT_GPU, (BUS_ID, address))
        else:
            yield _XML_NAMES[tag], value.strip().removesuffix("x")


def _csv_fields(text: str) -> Iterator[Field]:
    """Under `noheader`, the command that was pasted with them names the columns."""
    columns: list[str] = []
    lines = re.sub(_REMARK, "", text).split("\n") if "pcie.link." in text.lower() else []
    last_of_table = -1
    for at, line in enumerate(lines):
        cells = [cell.strip(' "') for cell in _CSV_SEPARATOR.split(line.strip())]
        query = _CSV_QUERY.search(line)
        if query or line.startswith("$ ") or any(map(_CSV_LINK_COLUMN.fullmatch, cells)):
            titles = query[1].split(",") if query else cells
            names = [title.lower().partition(" ")[0] for title in titles]
            is_of_links, last_of_table = any(map(_CSV_LINK_COLUMN.fullmatch, names)), at
            columns = [_CSV_NAMES.get(name, name) for name in names] if is_of_links else []
        elif columns and any(cells):
            is_unended = at == len(lines) - 1
            row = _whole_row(columns, cells, is_unended)
            is_begun = is_unended and (len(cells) > 1 or lines[at - 1].startswith(line))
            if not row and at == last_of_table + 1 and (is_begun or _has_a_figure(cells)):
                # Its GPU must not go unseen, though its figures cannot be trusted.
                known = dict(zip(columns, cells, strict=False))
                row = {WIDTH: ""} | {one: known[one] for one in {BUS_ID, INDEX, NAME} & {*known}}
            if row:
                last_of_table = at
                yield from (_NEXT_GPU, *row.items())


def _whole_row(columns: list[str], cells: list[str], is_unended: bool) -> Reading:
    row = dict(zip(columns, cells, strict=False))
    if is_unended and cells[-1] == "1" and columns[-1] in (WIDTH, MAX_WIDTH):  # or it was 16
        row[columns[-1]] = ""
    figures = (value for name, value in row.items() if _CSV_LINK_COLUMN.fullmatch(name))
    return row if len(cells) == len(columns) and all(map(_CSV_FIGURE.fullmatch, figures)) else {}


def _has_a_figure(cells: list[str]) -> bool:
    return any(cell.isdigit() or normal_address(cell) for cell in cells)


def _readings(fields: Iterable[Field]) -> list[Reading]:
    readings: list[Reading] = [{}]
    for name, value in fields:
        last = readings[-1]
        comes_again = name in last and name in (*_FIGURES, NAME)
        is_elsewhere = name == BUS_ID and last.get(name, value) != value
        if (name, value) == _NEXT_GPU or comes_again or is_elsewhere:
            readings.append({})
        readings[-1].setdefault(name, value)
    return [one for one in readings if one.keys() & {BUS_ID, *_FIGURES}]


def _gpu(address: str, reading: Reading) -> PciDevice:
    numbers = {name: _number(reading, name) for name in (*_FIGURES, GPU_MAX_GEN, UTILIZATION)}
    current = Register(speed_of(numbers[GEN]), numbers[WIDTH]).link
    # nvidia-smi's maximum generation is the lesser of the card's and the slot's.
    maximum = Register(speed_of(numbers[MAX_GEN]), numbers[MAX_WIDTH]).link
    own_gts = speed_of(numbers[GPU_MAX_GEN])
    is_busy = (numbers[UTILIZATION] or 0) >= _MIN_BUSY_PERCENT
    return PciDevice(
        address=address,
        name=reading.get(NAME, "")[:200],
        class_code=CONTROLLER_3D,
        vendor_id=NVIDIA,
        unreadable=None if current and maximum else "not-shown",
        excerpt=None if current and maximum else _excerpt(numbers),
        current=current,
        advertised=maximum,
        supported_gts=own_gts,
        port_gts=maximum.gts if maximum and own_gts and own_gts > maximum.gts else None,
        under_load=is_busy and reading.get(STATE, "P0") in _FULL_POWER_STATES,
    )


def _excerpt(numbers: dict[str, int | None]) -> Excerpt:
    now, maximum = (
        " ".join(f"{mark}{numbers[name]}" for mark, name in pair if numbers[name])
        for pair in ((("Gen", GEN), ("x", WIDTH)), (("Gen", MAX_GEN), ("x", MAX_WIDTH)))
    )
    lacks = tuple(words for name, words in _FIGURES.items() if not numbers[name])
    shows = ", and ".join(filter(None, (now, maximum and f"a maximum of {maximum}")))
    return Excerpt(lacks=lacks or ("a valid generation and width",), shows=shows or None)


def _number(reading: Reading, name: str) -> int | None:
    digits = re.fullmatch(r"(\d{1,4})(?: %)?", reading.get(name, ""))
    return int(digits[1]) if digits else None
