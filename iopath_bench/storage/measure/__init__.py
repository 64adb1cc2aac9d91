"""Drives fio, and finds what lies under a path."""
