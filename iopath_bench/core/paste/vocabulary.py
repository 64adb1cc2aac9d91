"""What the tools' output looks like, and what the name of a machine does."""

import re

HOST = r"[A-Za-z0-9][\w.-]{0,100}"
TOOL = r"(?:lspci|nvidia-smi|fio)\b"
ADDRESS = r"(?:[0-9a-fA-F]{4,8}:)?[0-9a-fA-F]{2}:[01][0-9a-fA-F]\.[0-7]"
_CSV_FIELD = r"(?:[\w ./%-]|:(?! )){0,80}+(?:\[[\w /%]{1,30}\])?+"
# How lines of lspci, nvidia-smi, the kernel and fio begin. `trn05: ` and `LnkSta: ` look alike,
# so a name is a host's only if it stands before one of these.
_OUTPUT = re.compile(
    rf"""[ \t]*+(?:
      {ADDRESS}(?:/|[ \t]+)\S | Lnk(?:Cap|Sta|Ctl)2?: | Capabilities:\ [\[<]
    | (?:Max|Current)\ +:\ \d | Unable\ to\ determine\ the\ device | Start\ of\ NVIDIA\ bug
    | GPU\ (?:{ADDRESS}|Link\ Info) | =+NVSMI | PCIe\ Generation | Link\ Width | Bus\ Id\ +:
    | </?(?:nvidia_smi_log|gpu\ id|pci_gpu_link_info|\w+_link_(?:gen|width))
    | (?:{_CSV_FIELD},\ ?+){{0,60}}(?:pcie\.link\.|{ADDRESS},|\d,\ \d)
    | (?:[\w-]+\ )?{ADDRESS}:\  | NVRM:
    | fio(?:-\d|:\ ) | (?!\[)[^:|]{{1,200}}+:\ \(g(?:roupid)?=\d | Run\ status\ group
    | (?:READ|WRITE|TRIM|MIXED):\ (?:bw|io)= | (?:read|write|trim|mixed)\ ?:\ (?:IOPS|io)=
    | fsync/fdatasync | (?:sync|[cs]?lat)\ (?:percentiles\ )?\([num]sec\) | \|\ +\d+\.\d+th=
    | "(?:read|write|io_bytes|bw_bytes|bw|iops|error)"\ : | Starting\ \d+\ (?:process|thread)
    | "(?:fio\ version|jobname)" | [2-5];(?:fio-|[^;\n]+;\d+;\d+;)
    )""",
    re.VERBOSE,
)
_NUMBERED = re.compile(r"[A-Za-z][\w.-]*\d.*|\d+(?:\.\d+){3}")
_NOT_A_MACHINE = re.compile(
    r"(?:gen|nvme|sd|md|eth|mlx|slot|card|test|run|job|step|raid|seq|rand|qd)[\d_nkm]+"
    r"|gpu_?\d|[ahv]100|[bh]200|l40s?|rtx\d+",  # but `gpu01` is a node
    re.IGNORECASE,
)


def is_output(text: str) -> bool:
    return _OUTPUT.match(text) is not None


def is_numbered(name: str) -> bool:
    """As the nodes of a cluster are, and the titles in a report seldom."""
    return _NUMBERED.fullmatch(name) is not None


def is_a_node(name: str) -> bool:
    return is_numbered(name) and not _NOT_A_MACHINE.fullmatch(name)


def family_of(name: str) -> str:
    """The same for `trn1` and `trn02`."""
    return re.sub(r"\d+", "0", name)
