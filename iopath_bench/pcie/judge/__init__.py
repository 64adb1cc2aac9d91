"""Judges PCIe links, each against the lesser of its two ends."""
