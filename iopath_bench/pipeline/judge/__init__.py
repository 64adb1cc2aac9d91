"""Whether the input path feeds the training step, what limits it, and what would help."""
