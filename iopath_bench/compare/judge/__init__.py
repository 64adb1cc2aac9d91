"""Two runs, or two sets of runs, side by side."""
