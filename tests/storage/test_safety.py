"""However a run ends, users' files stay as they were, and nothing of iopath's is left."""

import signal

import pytest

from benchmarks.rigs.faults import slow_mount
from benchmarks.rigs.running import QUICK, finish, wait_for_progress, wait_until
from tests.support.storage import by_name, contents, profile_with, users_folder


@pytest.fixture
def folder(tmp_path):
    return users_folder(tmp_path / "mine")


@pytest.fixture
def start_long(iopath, tmp_path):
    def start(folder, job="sequential-write", stall_timeout_s=60):
        profile = profile_with(tmp_path, [job], f"job_s = 200\n{stall_timeout_s = }")
        process = iopath.start("storage", folder, "--write", "--profile", profile, "--json")
        wait_for_progress(process, f"fio: {job}")
        assert wait_until(lambda: any(one.name() == "fio" for one in iopath.processes()))
        return process

    return start


@pytest.mark.parametrize(
    ("number", "code"),
    [
        (signal.SIGINT, 130),
        pytest.param(signal.SIGTERM, 130, marks=pytest.mark.slow),
        (signal.SIGKILL, -9),
    ],
)
def test_a_stopped_run_changes_nothing(start_long, folder, number, code):
    before = contents(folder)
    process = start_long(folder)
    process.send_signal(number)
    assert finish(process).code == code
    assert wait_until(lambda: not list(folder.glob("*/iopath.lock")))
    assert wait_until(lambda: contents(folder) == before)


@pytest.mark.slow
def test_the_next_run_clears_a_killed_ones_files_and_spares_a_live_ones(
    iopath, start_long, folder, tmp_path
):
    before = contents(folder)
    killed = start_long(folder, "latency")
    processes = iopath.processes()
    for action in ("suspend", "kill"):  # all at once, so that none gets to clean up
        for process in processes:
            getattr(process, action)()
    finish(killed)
    [abandoned] = folder.glob("*/iopath.lock")

    live = start_long(folder, "latency")
    [held] = folder.glob("*/iopath.lock")
    assert held != abandoned
    iopath.environment["XDG_STATE_HOME"] = str(tmp_path / "apart")  # or it would wait its turn
    assert iopath("storage", folder, "--profile", profile_with(tmp_path, ["latency"])).code == 0
    assert held.with_name("data").exists()
    live.terminate()
    finish(live)
    assert contents(folder) == before


def test_a_killed_fio_is_no_result(iopath, start_long, folder):
    process = start_long(folder, "latency")

    def kill_fio():
        for one in iopath.processes():
            if one.name() == "fio":
                one.kill()
        return process.poll() is not None

    wait_until(kill_fio)
    outcome = finish(process)
    result = by_name(outcome)["latency"]
    assert (outcome.code, result["complete"], result["read_iops"]) == (1, False, None)


@pytest.mark.root
def test_a_job_with_io_errors_is_no_result(iopath, tmp_path):
    with slow_mount(tmp_path, read_error=True) as mount:
        profile = profile_with(tmp_path, ["sequential-read", "small-files"])
        outcome = iopath("storage", mount.path, "--profile", profile, "--json")
    assert outcome.code == 1
    assert [result["error"] for result in outcome.record["storage"]] == ["Input/output error"] * 2


@pytest.mark.root
@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_hung_mount_gives_an_error(iopath, start_long, tmp_path, when):
    with slow_mount(tmp_path, hang=when == "before") as mount:
        if when == "before":
            profile = profile_with(tmp_path, [], "stall_timeout_s = 3")
            process = iopath.start("storage", mount.path, "--profile", profile)
        else:
            process = start_long(mount.path, "latency", 3)
            mount.plant(hang=True)
        finish(process).assert_error(3, "did not answer for 3 s")


@pytest.mark.root
@pytest.mark.parametrize(
    ("options", "phrase"), [("ro", "Read-only file system"), ("size=8M", "is free, and fio needs")]
)
def test_a_read_only_or_full_file_system_is_refused(iopath, options, phrase):
    iopath.mount_first("mkdir disk", f"mount -t tmpfs -o {options} disk disk")
    iopath("storage", "disk").assert_error(3, phrase)


@pytest.mark.root
@pytest.mark.slow
def test_the_files_shrink_to_the_space_there_is(iopath, tmp_path):
    iopath.mount_first("mkdir disk", "mount -t tmpfs -o size=40M,nr_inodes=50 disk disk")
    outcome = iopath("storage", "disk", "--write", "--profile", QUICK, "--json")
    assert outcome.code == 0
    assert by_name(outcome)["sequential-read"]["file_bytes"] <= 20 * 2**20


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["/dev/null"], "never touches a device"),
        (["absent"], "does not exist"),
        ([], "give a folder"),
        ([".", "--from", "x"], "not both"),
        ([".", "--like", "absent"], "cannot read"),
        ([".", "--checkpoint-size", "big"], "--checkpoint-size"),
    ],
)
def test_wrong_usage_exits_2(cli, arguments, phrase):
    cli("storage", *arguments).assert_error(2, phrase)


def test_a_missing_fio_is_explained(cli, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    cli("storage", ".").assert_error(3, "fio is not installed", "apt-get install fio")
