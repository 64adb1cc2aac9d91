"""A program written against a release must keep working. names.txt holds what its docs showed."""

from pathlib import Path

import pytest

from tests.support.public_names import public_names

PROMISED = set(Path(__file__).with_name("names.txt").read_text().splitlines())


@pytest.fixture(scope="module")
def present():
    return set(public_names())


def test_every_promised_name_is_still_there(present):
    assert PROMISED - present == set()


def test_a_newly_documented_name_is_promised_too(present):
    assert present - PROMISED == set(), "add these to names.txt"
