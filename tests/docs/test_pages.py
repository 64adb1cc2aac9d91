"""The links, flags and profiles in the docs are real."""

import re

import pytest

from iopath_bench.core.profiles import load_profile
from tests.support.pages import PAGES, blocks_of
from tests.support.public_names import command_lines

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


@each_page
def test_every_flag_of_a_command_in_the_text_exists(page):
    known = {line.removesuffix(" VALUE") for line in command_lines()}
    for command, rest in re.findall(r"`(iopath (?:bench )?[a-z-]+)( [^`]*)`", page.read_text()):
        for flag in re.findall(r" (--[a-z-]+)", rest.partition(" -- ")[0]):
            assert f"{command} {flag}" in known


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks_of(page, "toml")])
def test_every_profile_loads_and_changes_something(text, tmp_path):
    (tmp_path / "documented.toml").write_text(text)
    assert load_profile(tmp_path / "documented.toml") != load_profile()
