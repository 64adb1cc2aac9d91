import subprocess
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from iopath_bench import __version__, save_record
from iopath_bench.cli.app import app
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


@pytest.mark.parametrize("group", [(), ("bench",)])
def test_no_command_is_cut_off_in_the_list(iopath, group):
    listed = iopath(*group, "--help").stdout.partition("Commands:")[2]
    assert "train" in listed or "saturate" in listed
    assert "..." not in listed


def test_version_and_wrong_usage(iopath):
    assert iopath("--version").stdout == f"iopath {__version__}\n"
    assert iopath("saturate", "--wrokers", 2).code == 2


def test_a_second_profile_keeps_the_first_ones_expectations(iopath):
    skipped = "storage,gpu-health,host"
    outcome = iopath("audit", "--profile=8x-h100", "--profile=quick", "--skip", skipped, "--json")
    settings = outcome.record["settings"]["audit"]
    assert (settings["expect"]["devices"]["gpus"]["count"], settings["time_limit_s"]) == (8, 18)
    assert outcome.code != 0


@pytest.mark.parametrize(
    "line",
    [
        "check-links --from a --from=b",
        "audit --baseline a --baseline b",
        "audit --scratch a --scratch b",
        "saturate --model a --model b",
        "saturate --data a --data b",
        "watch --trace a --trace b",
        "watch --pid 1 --pid 2",
        "bench llm --goodput ttft=1s --goodput e2e=2s",
    ],
)
def test_a_second_input_or_output_is_refused(line):
    outcome = CliRunner().invoke(app, line.split())
    assert (outcome.exit_code, "more than once" in outcome.output) == (2, True)


def test_a_setting_that_is_overridden_is_named(capsys):
    given = ["--emulate=100", "--workers=1", "--workers=1", "--emulate=h100"]
    parsed = get_command(app).commands["saturate"].make_context("iopath", given).params
    assert (parsed["emulate"], parsed["workers"]) == ("h100", 1)
    [note] = capsys.readouterr().err.splitlines()
    assert "--emulate was given more than once" in note


def test_a_usage_error_does_not_echo_a_secret(iopath):
    outcome = iopath("bench", "llm", "http://localhost:1/sk-123456789/v1")
    assert (outcome.code, "(http://localhost:1)" in outcome.stderr) == (2, True)


def test_a_deeply_nested_option_is_wrong_usage(iopath):
    outcome = iopath("bench", "llm", "--additional-sampling-params", "[" * 50_000)
    assert (outcome.code, "Traceback" in outcome.stderr) == (2, False)


def test_a_repeat_that_loses_nothing_is_allowed():
    commands = get_command(app).commands
    given = ["--pid=1", "--pid=1", "--brief", "--brief", "job", "--pid=2", "--pid=3"]
    assert commands["watch"].make_context("iopath", given).params["pid"] == 1


@pytest.mark.parametrize(
    ("status", "code"), [("pass", 0), ("warn", 0), ("fail", 1), ("unknown", 3)]
)
def test_the_exit_code_is_the_records_status(iopath, tmp_path, status, code):
    save_record(record("check-links", status=status), tmp_path / "run.json")
    outcome = iopath("report", "run.json", "--json", "--out", "copy.json")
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


def test_the_verdict_comes_first_fits_80_columns_and_keeps_names_as_text(iopath, tmp_path):
    feed = judged_feed(
        trial("ceiling", 4000),
        trial("delivered", 1000, free_cores=0),
        trial("storage", 150_000),
        trial("decode", 1100),
        dataset=dataset(path="/[red]data\x1b[2J"),
    )
    verdict = Finding(id="feed.starvation", status="fail", subject="resnet50", message="75% lost")
    save_record(record("saturate", feed=feed, findings=[verdict]), tmp_path / "run.json")
    iopath.environment["COLUMNS"] = "80"
    lines = iopath("report", "run.json").stdout.splitlines()
    assert lines[0] == "STARVED  75% lost"
    assert max(map(len, lines)) <= 80
    assert any("/[red]data\\x1b[2J" in line for line in lines)
    assert [line.split()[0] for line in lines if "← limit" in line] == ["decode,"]
    assert any("copy" in line and "not measured" in line for line in lines)
