"""The operator benchmarks."""
