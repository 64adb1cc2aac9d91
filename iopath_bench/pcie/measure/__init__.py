"""Reads the PCI tree."""
