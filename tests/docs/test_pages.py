"""The links, flags and profiles in the docs are real."""

import re

import msgspec
import pytest

from benchmarks.rigs.running import PROJECT
from docs import write_reference
from iopath_bench.core.profile_schema import Profile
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


def test_the_reference_and_the_default_profile_are_current():
    for path, text in write_reference.files().items():
        assert path.read_text() == text, "run: python -m docs.write_reference"


def test_the_defaults_that_the_default_profile_lists_are_the_real_ones(tmp_path):
    listed = (PROJECT / "profiles/default.toml").read_text()
    text, count = re.subn(r"^#([\w-]+ = )", r"\1", listed, flags=re.MULTILINE)
    (tmp_path / "all.toml").write_text(text)
    assert count > 150
    assert load_profile(tmp_path / "all.toml") == load_profile() == Profile()


@each_page
def test_every_profile_key_in_the_text_exists(page):
    """One is told from a record's field, or a finding's id, by its table and its underscore."""
    defaults = msgspec.to_builtins(Profile())
    pattern = rf"`((?:{'|'.join(defaults)})\.[\w.-]*_[\w.-]+)(?: = [^`]*)?`"
    for key in re.findall(pattern, page.read_text()):
        table = defaults
        for step in key.split("."):
            assert step in table, key
            table = table[step]
