import subprocess
import sys

import pytest

from iopath_bench import __version__, save_record
from iopath_bench.core.findings import Finding
from tests.support.feeds import dataset, judged_feed, trial
from tests.support.records import record

HEAVY = {"torch", "tensorflow", "keras", "pandas", "numpy", "scipy", "PIL", "matplotlib"}


@pytest.mark.parametrize("argument", ["--help", "check-links"])
def test_light_commands_load_nothing_heavy(argument):
    command = [sys.executable, "-X", "importtime", "-m", "iopath_bench", argument]
    lines = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}
    assert "typer" in loaded
    assert not loaded & HEAVY
    assert argument != "--help" or not loaded & {"rich", "psutil", "charset_normalizer"}


def test_version_and_wrong_usage(cli):
    assert cli("--version").stdout == f"iopath {__version__}\n"
    assert cli("saturate", "--wrokers", 2).code == 2


@pytest.mark.parametrize(
    ("status", "code"), [("pass", 0), ("warn", 0), ("fail", 1), ("unknown", 3)]
)
def test_the_exit_code_is_the_records_status(cli, tmp_path, status, code):
    save_record(record("check-links", status=status), tmp_path / "run.json")
    outcome = cli("report", "run.json", "--json", "--out", "copy.json")
    assert (outcome.code, outcome.record["status"]) == (code, status)
    assert (tmp_path / "copy.json").read_text() == outcome.stdout


def test_a_bug_exits_3_with_no_traceback(iopath):
    iopath.plant("import platform; platform.release = None")
    iopath("check-links").assert_error(3, "iopath itself failed", "IOPATH_DEBUG")


def test_ctrl_c_while_it_loads_exits_130_in_silence(iopath):
    iopath.plant(
        "import signal, sys\n"
        "def interrupt(event, details):\n"
        "    if event == 'import' and details[0] == 'typer':\n"
        "        signal.raise_signal(signal.SIGINT)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "sys.addaudithook(interrupt)"
    )
    outcome = iopath("check-links")
    assert (outcome.code, outcome.stderr) == (130, "")


def test_the_verdict_comes_first_fits_80_columns_and_keeps_names_as_text(
    cli, tmp_path, monkeypatch
):
    feed = judged_feed(
        trial("ceiling", 4000),
        trial("delivered", 1000, free_cores=0),
        trial("storage", 150_000),
        trial("decode", 1100),
        dataset=dataset(path="/[red]data\x1b[2J"),
    )
    verdict = Finding(id="feed.starvation", status="fail", subject="resnet50", message="75% lost")
    save_record(record("saturate", feed=feed, findings=[verdict]), tmp_path / "run.json")
    monkeypatch.setenv("COLUMNS", "80")
    lines = cli("report", "run.json").stdout.splitlines()
    assert lines[0] == "STARVED  75% lost"
    assert max(map(len, lines)) <= 80
    assert any("/[red]data\\x1b[2J" in line for line in lines)
    assert [line.split()[0] for line in lines if "← limit" in line] == ["decode,"]
    assert any("copy" in line and "not measured" in line for line in lines)
