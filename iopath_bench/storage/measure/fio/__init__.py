"""Runs the fio program, and reads its output."""
