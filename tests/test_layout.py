"""The tree agrees with the pages that describe it."""

import re
import tomllib

from benchmarks.rigs.running import PROJECT

PACKAGE = PROJECT / "iopath_bench"


def test_the_map_lists_every_topic_in_the_order_that_imports_follow():
    table = (PROJECT / "docs/architecture.md").read_text().split("\n\n")[2]
    listed = re.findall(r"^\| `(\w+)(?:/|\.py)`", table, re.MULTILINE)
    linter = tomllib.loads((PROJECT / "pyproject.toml").read_text())["tool"]["importlinter"]
    layers = linter["contracts"][0]
    assert (listed, layers["exhaustive"]) == (layers["layers"], True)


def test_every_path_in_the_developers_page_exists():
    text = (PROJECT / "docs/developing.md").read_text()
    paths = {re.sub(r"NAME\.\w+", "", one) for one in re.findall(r"`(\w+/[\w/.]*)`", text)}
    assert len(paths) > 20
    assert [
        one for one in paths if not ((PACKAGE / one).exists() or (PROJECT / one).exists())
    ] == []


def test_the_benchmarks_do_not_import_the_tests():
    sources = {path: path.read_text() for path in (PROJECT / "benchmarks").rglob("*.py")}
    assert len(sources) > 20
    assert [path for path, text in sources.items() if re.search(r"\btests[./]\w", text)] == []
