"""nvidia-smi's three formats, each as a stream of fields under their `--query-gpu` names."""

import re
from collections.abc import Iterator

from iopath_bench.system.record.pci import ADDRESS

Field = tuple[str, str]
NEXT_GPU = "next"
BUS_ID, INDEX, NAME, COUNT = "pci.bus_id", "index", "name", "count"
STATE, UTILIZATION = "pstate", "utilization.gpu"
GEN, MAX_GEN, GPU_MAX_GEN = "pcie.link.gen.current", "pcie.link.gen.max", "pcie.link.gen.gpumax"
WIDTH, MAX_WIDTH = "pcie.link.width.current", "pcie.link.width.max"

_REMARK = r"[ \t]+(?:<[-=<]|←|# ).*"  # people point at the odd figure
_TEXT_NAMES = {
    "Attached GPUs": COUNT,
    "Bus Id": BUS_ID,
    "Product Name": NAME,
    "Performance State": STATE,
    "Gpu": UTILIZATION,
    "GPU": UTILIZATION,
    "Device Max": GPU_MAX_GEN,
}
# `Max` and `Current` recur under many headings, which grep drops. The value tells them apart.
_TEXT_LINE = re.compile(
    rf"\n[ \t]*+(?:GPU (?P<heading>{ADDRESS})[ \t]*$"
    rf"|(?P<key>{'|'.join(_TEXT_NAMES)})[ \t]+: (?P<value>.*)"
    rf"|(?P<which>Max|Current)[ \t]*: (?P<number>\d\d?x|[1-7])(?:{_REMARK}|[ \t]*)$)",
    re.MULTILINE,
)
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
# Not an XML parser, which would refuse a document that was grepped or cut.
_XML_TAG = re.compile(rf'<(?:gpu id="({ADDRESS})"|({"|".join(_XML_NAMES)})>([^<\n]*)<)')
_CSV_ALIASES = {"gpu_bus_id": BUS_ID, "gpu_name": NAME, "pcie.link.gen.gpucurrent": GEN}
_CSV_QUERY = re.compile(r"--query-gpu[= ]['\"]?([\w.,]+)")
_CSV_LINK_COLUMN = re.compile(r"pcie\.link\.[\w.]+", re.IGNORECASE)
_CSV_SEPARATOR = re.compile(r"[,;\t]")  # the last two, from a spreadsheet
_CSV_FIGURE = re.compile(r"\d*|\[.*\]|N/A")


def text_fields(text: str) -> Iterator[Field]:
    previous = None
    for line in _TEXT_LINE.finditer(f"\n{text}"):
        if line["heading"]:
            yield from ((NEXT_GPU, ""), (BUS_ID, line["heading"]))
        elif line["key"]:
            yield _TEXT_NAMES[line["key"]], line["value"].strip()
        elif line["number"].endswith("x"):
            yield (previous := MAX_WIDTH if line["which"] == "Max" else WIDTH), line["number"][:-1]
        elif line.end() <= len(text) or previous not in (GEN, MAX_WIDTH):  # else it is a cut `16x`
            yield (previous := MAX_GEN if line["which"] == "Max" else GEN), line["number"]


def xml_fields(text: str) -> Iterator[Field]:
    for address, tag, value in _XML_TAG.findall(text):
        if address:
            yield from ((NEXT_GPU, ""), (BUS_ID, address))
        else:
            yield _XML_NAMES[tag], value.strip().removesuffix("x")


def csv_fields(text: str) -> Iterator[Field]:
    """Under `noheader`, the command that was pasted with them names the columns."""
    columns: list[str] = []
    lines = re.sub(_REMARK, "", text).split("\n") if "pcie.link." in text.lower() else []
    last_of_table = -1
    for at, line in enumerate(lines):
        cells = [cell.strip(' "') for cell in _CSV_SEPARATOR.split(line.strip())]
        if query := _CSV_QUERY.search(line):
            columns, last_of_table = _columns(query[1].split(",")), at
        elif line.startswith("$ "):
            columns = []
        elif any(map(_CSV_LINK_COLUMN.fullmatch, cells)):
            columns, last_of_table = _columns(cells), at
        elif columns and line.strip():
            row = _cut_row(columns, cells, lines[at - 1]) if at == len(lines) - 1 else cells
            fields = _whole_row(columns, row)
            if not fields and at == last_of_table + 1:
                fields = _damaged_row(columns, row)
            if fields:
                last_of_table = at
                yield from ((NEXT_GPU, ""), *fields)


def _columns(titles: list[str]) -> list[str]:
    names = [title.lower().partition(" ")[0] for title in titles]
    is_of_links = any(map(_CSV_LINK_COLUMN.fullmatch, names))
    return [_CSV_ALIASES.get(name, name) for name in names] if is_of_links else []


def _cut_row(columns: list[str], cells: list[str], line_above: str) -> list[str]:
    """The cells of a last line that has no newline, with empty ones for what may be cut off."""
    is_talk = len(cells) == 1 and not (cells[0].isdigit() or line_above.startswith(cells[0]))
    if len(cells) > len(columns) or is_talk or not _CSV_SEPARATOR.search(line_above):
        return cells
    if cells[-1] == "1" and columns[len(cells) - 1] in (WIDTH, MAX_WIDTH):  # or it was 16
        cells = cells[:-1]
    return cells + [""] * (len(columns) - len(cells))


def _whole_row(columns: list[str], cells: list[str]) -> list[Field]:
    row = list(zip(columns, cells, strict=False))
    figures = (value for name, value in row if _CSV_LINK_COLUMN.fullmatch(name))
    return row if len(cells) == len(columns) and all(map(_CSV_FIGURE.fullmatch, figures)) else []


def _damaged_row(columns: list[str], cells: list[str]) -> list[Field]:
    """Its GPU must not go unseen, though its figures cannot be trusted."""
    row = dict(zip(columns, cells, strict=False))
    has_numbers = len(cells) > 1 and any(map(str.isdigit, cells))
    if not (has_numbers or re.fullmatch(ADDRESS, row.get(BUS_ID, ""))):
        return []
    return [(WIDTH, ""), *((name, row[name]) for name in (BUS_ID, INDEX, NAME) if name in row)]
