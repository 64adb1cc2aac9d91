"""Judges whether the input path feeds the training step, and what limits it."""
