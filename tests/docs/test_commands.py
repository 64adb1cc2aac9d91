"""Each command that the docs show is parsed, and its settings resolved. Cheap ones are run."""

import gzip
import re
import shlex
import subprocess

import pytest

from benchmarks.rigs.pci import Part, lspci_text, port, write_sysfs
from benchmarks.rigs.servers import program
from iopath_bench import save_record
from iopath_bench.report.formats import extension_of
from tests.support.in_process import options_of, parsed
from tests.support.nodes import judged, measured
from tests.support.pages import PAGES, blocks_of

_STARTS_IOPATH = re.compile(r"(?:(?:srun|torchrun) .*? )?(?:iopath|scripts/run) (.*)")
_STARTS_AN_AUDIT = re.compile(r"scripts/node-audit\.sh(?: --dir \S+)?(.*)")
_ONLY_READS_FILES = re.compile(r"report|compare|fleet|.* --(from|sysfs) ")


def documented_commands():
    blocks = (block for page in PAGES for block in blocks_of(page, "sh"))
    for line in "".join(blocks).splitlines():
        if found := _STARTS_IOPATH.match(_STARTS_AN_AUDIT.sub(r"iopath audit\1", line)):
            yield shlex.join(shlex.split(found[1], comments=True))


COMMANDS = list(dict.fromkeys(documented_commands()))
CHEAP = list(filter(_ONLY_READS_FILES.match, COMMANDS))


def test_the_docs_commands_are_found():
    assert len(COMMANDS) > 40
    assert {line.split()[0] for line in CHEAP} >= {
        "report",
        "compare",
        "fleet",
        "check-links",
        "storage",
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_a_documented_command_is_accepted(command):
    words = shlex.split(command)
    _, values = parsed(words)
    options = options_of(words)
    assert options.given.keys() - {"kind"} == values.keys() - {"profile", "out", "json", "brief"}
    for path in values.get("out", ()):
        assert path.endswith(extension_of(path))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Of a sound node, under the names that the docs use."""
    folder = tmp_path_factory.mktemp("documented")
    for name in ("run", "before", "after", "before/1", "after/1", "audits/1", "audits/2"):
        (folder / name).parent.mkdir(exist_ok=True)
        host = "peer" if name == "audits/2" else "node"
        save_record(judged(measured(host)), folder / f"{name}.json")
    tree = [port((4, 16), Part("gpu", (4, 16)))]
    write_sysfs(tree, folder / "host/sys")
    (folder / "nvidia-bug-report.log.gz").write_bytes(gzip.compress(lspci_text(tree).encode()))
    job = ("--name=a", "--ioengine=null", "--size=1m", "--output-format=json", "--output=fio.json")
    subprocess.run([program("fio"), *job], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("command", CHEAP)
def test_a_cheap_command_runs_to_its_verdict(command, cli, files, monkeypatch):
    monkeypatch.chdir(files)
    outcome = cli(*(word.removeprefix("/") for word in shlex.split(command)))
    assert "error: " not in outcome.stderr
    assert outcome.stdout.split()[0].isupper()
    assert outcome.code == (3 if "--expect" in command else 0)
