import pytest


def slow(*values):
    """A case that is left to `scripts/test --all`."""
    return pytest.param(*values, marks=pytest.mark.slow)
