"""Measures storage. Each kind has a folder or a module of its own."""
