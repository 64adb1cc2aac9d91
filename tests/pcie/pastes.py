"""Sample outputs, and what people do to them before they paste them."""

import re

import pytest

from benchmarks.rigs.pci import Part, lspci_text, port
from tests.support.nvidia_smi import smi_csv, smi_text, smi_xml

GPU, DRIVE = "0000:01:00.0", "0000:02:00.0"
FULL = "LnkCap: Port #0, Speed 16GT/s, Width x16, ASPM L1\nLnkSta: Speed 16GT/s, Width x16\n"
NARROW = FULL.removesuffix("16\n") + "8 (downgraded)\n"
each_format = pytest.mark.parametrize("write", [smi_text, smi_xml, smi_csv])


def machine(gpu=(4, 16), drive=(4, 4)):
    return lspci_text(
        [port((4, 16), Part("gpu", (4, 16), gpu)), port((4, 4), Part("nvme", (4, 4), drive))]
    )


def grep(pattern, text):
    return "".join(line for line in text.splitlines(True) if re.search(pattern, line))


def labelled(host, text):
    return prefixed(f"{host}: ", text)


def said(record):
    return " ".join(f"{finding.subject}: {finding.message}" for finding in record.findings)


def limited(link, capable="16.0 GT/s PCIe x16", driver="pci"):
    return (
        f"[    2.41] {driver} {GPU}: 15.753 Gb/s available PCIe bandwidth, limited by {link} link "
        f"at 0000:00:01.0 (capable of 252.048 Gb/s with {capable} link)\n"
    )


def clipped(text, columns):
    return "".join(f"{line[:columns]}\n" for line in text.splitlines())


def prefixed(prefix, text):
    return "".join(prefix + line for line in text.splitlines(True))
