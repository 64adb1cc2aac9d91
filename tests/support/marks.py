import pytest


def variant(*values):
    """A case that takes the path of one beside it, with another framework, fault or signal."""
    return pytest.param(*values, marks=pytest.mark.variant)
