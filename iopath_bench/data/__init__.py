"""Datasets: where their bytes come from, how those become samples, and the reference loaders."""
