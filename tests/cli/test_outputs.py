"""No file of the user's is harmed, however a run ends. The kill lab tries more ways."""

import signal
from pathlib import Path

import pytest

from benchmarks.rigs.running import finish, wait_for_progress, wait_until
from benchmarks.rigs.servers import running
from benchmarks.rigs.stopping import Workplace
from iopath_bench import load_record, save_record
from iopath_bench.system.run import recording
from tests.support.marks import slow
from tests.support.nodes import judged, measured
from tests.support.public_names import command_lines
from tests.support.records import record


def test_every_command_has_the_same_ways_to_give_its_result():
    lines = list(command_lines())
    [first, *others] = (
        {line.partition(flag)[0] for line in lines if line.endswith(flag)}
        for flag in (" --json", " --out VALUE", " --brief")
    )
    assert "iopath bench llm" in first
    assert others == [first, first]


@pytest.mark.parametrize(
    "arguments",
    [
        ("storage", "--from", "mine.json"),
        ("check-links", "--from", "mine.json"),
        ("compare", "mine.json", "mine.json"),
        ("audit", "--baseline", "mine.json"),
        ("bench", "ops", "--workload", "mine.json"),
        ("bench", "train", "--trace", "mine.json"),
        ("report", "other.json", "--trace", "mine.json"),
    ],
    ids=" ".join,
)
def test_no_output_replaces_a_file_that_the_command_uses(cli, tmp_path, arguments):
    (tmp_path / "mine.json").write_text("mine")
    (tmp_path / "link.json").symlink_to("mine.json")
    cli(*arguments, "--out", "link.json").assert_error(2, "another use")
    assert (tmp_path / "mine.json").read_text() == "mine"


def test_fleet_replaces_its_earlier_result_but_no_node(cli, tmp_path):
    save_record(node := judged(measured()), tmp_path / "node.json")
    cli("fleet", ".", "--out", "node.json").assert_error(2, "another use")
    assert load_record(tmp_path / "node.json") == node
    for _ in range(2):
        assert "Saved all.json" in cli("fleet", ".", "--out", "all.json").stderr


@pytest.mark.root
def test_a_full_disk_keeps_the_old_record_and_the_new_one_is_saved_elsewhere(iopath, tmp_path):
    save_record(judged(measured()), tmp_path / "new.json")
    save_record(record("storage"), tmp_path / "old.json")
    (tmp_path / "small").mkdir()
    iopath.mount_first("mount -t tmpfs -o size=8k none small", "cp old.json small/run.json")
    iopath.wrapper += ["sh", "-c", '"$@"; code=$?; cp -r small after; exit $code', "sh"]
    outcome = iopath("report", "new.json", "--out", "small/run.json")
    outcome.assert_error(3, "small/run.json: No space left")
    assert [file.read_text() for file in (tmp_path / "after").iterdir()] == [
        (tmp_path / "old.json").read_text()
    ]
    [kept] = Path(tmp_path, "xdg_state_home/iopath").iterdir()
    assert str(kept) in outcome.stderr
    assert load_record(kept) == load_record(tmp_path / "new.json")


def test_a_second_run_with_one_output_is_refused_until_the_first_is_gone(iopath, cli, tmp_path):
    save_record(record("check-links", status="pass"), tmp_path / "a.json")
    (tmp_path / "link.json").symlink_to("run.json")
    with running("sleep", 60) as job:
        first = iopath.start("watch", "--pid", job.pid, "--out", "run.json")
        wait_for_progress(first, "watching")
        cli("report", "a.json", "--out", "link.json").assert_error(2, f"(process {first.pid})")
        assert cli("report", "a.json", "--out", "other.json").code == 0
        first.kill()
        finish(first)
    assert cli("report", "a.json", "--out", "link.json").code == 0


@pytest.mark.parametrize(
    ("name", "phrase", "number"),
    [("suite", "sequential-read", signal.SIGKILL), slow("bench scaling", "1 of 1", signal.SIGKILL)],
)
def test_a_run_that_is_stopped_does_no_harm(tmp_path, name, phrase, number):
    place = Workplace(tmp_path)
    process = place.start(name)
    wait_for_progress(process, phrase)
    assert place.stop(process, number) == []


@pytest.mark.parametrize(
    ("name", "number"),
    [
        slow("saturate", signal.SIGTERM),
        ("storage", signal.SIGHUP),
        ("audit", signal.SIGTERM),
        slow("audit", signal.SIGINT),
        slow("bench train", signal.SIGINT),
    ],
)
def test_a_signal_to_every_process_leaves_no_scratch_data(tmp_path, name, number):
    place = Workplace(tmp_path)
    process = place.start(name)
    assert wait_until(lambda: place.scratch_files(name != "bench train"), 60)
    assert place.stop(process, number, every_process=True) == []
    assert process.returncode == 130


def test_an_interrupt_before_any_measurement_keeps_the_earlier_record(cli, tmp_path, monkeypatch):
    def interrupted(profile, listener):
        with recording("storage", profile.storage, listener, source="nothing"):
            raise KeyboardInterrupt

    monkeypatch.setattr("iopath_bench.storage", interrupted)
    save_record(earlier := record("audit"), tmp_path / "run.json")
    outcome = cli("storage", "--out", "run.json")
    assert (outcome.code, load_record("run.json")) == (130, earlier)
    assert "run.json is unchanged" in outcome.stderr
