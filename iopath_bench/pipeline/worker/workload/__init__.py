"""Runs the user's own loader and step."""
