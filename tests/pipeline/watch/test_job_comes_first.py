import json
import os
import signal
import subprocess
import sys

import pytest

import iopath_bench
from benchmarks.rigs.running import finish, wait_for_progress

# Through the wakeup pipe, as Python can put a handler off until a blocking call returns.
COUNTS_SIGNALS = """
import os, select, signal, sys
seen, (arrivals, pipe) = [], os.pipe2(os.O_NONBLOCK)
signal.set_wakeup_fd(pipe)
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
    signal.signal(number, lambda *_: None)
print("ready", file=sys.stderr, flush=True)
while arrivals in select.select([arrivals, 0], [], [])[0]:
    [number] = os.read(arrivals, 1)
    seen += [number] * (number != signal.SIGUSR2)
    os.write(2, b"forwarded" if number == signal.SIGUSR2 else b"got")
print(seen)
"""


def python(code, *arguments):
    return ["--", sys.executable, "-c", code, *arguments]


def test_streams_and_the_exit_code_are_the_jobs(iopath):
    code = "import sys; print(input().upper()); print('oh', file=sys.stderr); sys.exit(7)"
    outcome = iopath("watch", *python(code), stdin=b"in\n")
    assert (outcome.code, outcome.stdout) == (7, "IN\n")
    assert outcome.stderr.startswith("oh\nUNKNOWN")


def test_a_brief_verdict_stays_out_of_the_jobs_output(cli):
    outcome = cli("watch", "--brief", "echo", "mine")
    assert outcome.stdout == "mine\n"
    assert [line.split()[0] for line in outcome.stderr.splitlines()] == ["UNKNOWN", "Saved"]


def test_with_json_the_jobs_output_goes_to_standard_error(cli):
    outcome = cli("watch", "--json", "sh", "-c", "echo $0; exit 3", "--json")
    assert (outcome.code, outcome.record["feed"]["exit_code"]) == (3, 3)
    assert outcome.stderr.startswith("--json\n")
    assert (outcome.record["status"], outcome.record["feed"]["starved_fraction"]) == (
        "unknown",
        None,
    )


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM])
def test_death_by_a_signal_is_passed_on(iopath, number):
    assert iopath("watch", "sh", "-c", f"ulimit -c 0; kill -{number:d} $$").code == -number


@pytest.mark.parametrize(
    ("send", "launcher"), [(os.kill, []), (os.killpg, []), (os.killpg, ["setsid"])]
)
def test_each_signal_reaches_the_job_once(iopath, send, launcher):
    iopath.wrapper = ["env", "--default-signal", "setsid"]
    process = iopath.start("watch", *launcher, *python(COUNTS_SIGNALS)[1:])
    wait_for_progress(process, "ready")
    numbers = [signal.SIGINT, signal.SIGUSR1, signal.SIGTERM, signal.SIGINT]
    for number in numbers:
        send(process.pid, number)
        wait_for_progress(process, "got")
        # It is forwarded last, so a second copy of that signal would have arrived by then.
        os.kill(process.pid, signal.SIGUSR2)
        wait_for_progress(process, "forwarded")
    outcome = finish(process)
    assert (outcome.code, json.loads(outcome.stdout)) == (0, numbers)


def test_what_the_job_inherits_is_unchanged(iopath):
    iopath.wrapper = ["env", "-i", "--ignore-signal=HUP", "sh", "-c", 'exec "$@" 9</dev/null', "sh"]
    script = "grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd; env | sort"
    alone = subprocess.run(
        [*iopath.wrapper, "sh", "-c", script], capture_output=True, text=True, cwd=iopath.folder
    )
    outcome = iopath("watch", "--out", "run.json", "sh", "-c", script)
    added = set(outcome.stdout.splitlines()) ^ set(alone.stdout.splitlines())
    assert {line.partition("=")[0] for line in added} == {"PYTHONPATH", "IOPATH_WATCH"}


def test_a_script_with_no_interpreter_line_runs(cli, tmp_path):
    (script := tmp_path / "run.sh").write_text("exit $1")
    script.chmod(0o755)
    assert cli("watch", "./run.sh", 6).code == 6


def test_an_existing_sitecustomize_still_runs(iopath):
    iopath.plant("import builtins; builtins.planted = 1")
    code = "import sys, sitecustomize as s; print(planted, s.__file__, 'boot' in str(sys.path))"
    outcome = iopath("watch", *python(code))
    assert outcome.stdout.split() == ["1", str(iopath.folder / "planted/sitecustomize.py"), "False"]


@pytest.mark.parametrize("broken", ["observer.Observer.take", "reports.ProbeServer.receive"])
def test_the_job_goes_on_when_the_watching_fails(iopath, broken):
    module = broken.partition(".")[0]
    iopath.plant(f"from iopath_bench.pipeline.measure import {module}; {broken} = None")
    outcome = iopath("watch", "sh", "-c", "sleep 0.2; echo done; exit 5")
    assert outcome.stdout == "done\n"
    outcome.assert_error(5, "iopath itself failed")


def test_the_job_outlives_a_killed_iopath(iopath):
    process = iopath.start("watch", *python(COUNTS_SIGNALS))
    wait_for_progress(process, "ready")
    process.kill()
    assert finish(process).stdout == "[]\n"


def test_a_closed_standard_error_does_not_change_the_exit_code(iopath):
    process = iopath.start("watch", "sh", "-c", "cat; exit 4")
    process.stderr.close()
    process.stdin.close()
    with process:
        assert process.wait() == 4


def test_duration_ends_the_watching_and_not_the_job(iopath):
    process = iopath.start("watch", "--duration", "0.5", "sh", "-c", "cat; exit 9")
    wait_for_progress(process, "Saved")
    outcome = finish(process, b"later")
    assert (outcome.code, outcome.stdout, outcome.stderr) == (9, "later", "")


def test_secrets_stay_out_of_every_output(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    (tmp_path / "train.py").write_text("")
    command = ["env", "URL=me:hunter2@db.sh", sys.executable, "train.py", "--token", "hunter2"]
    outcome = cli("watch", "--out", "run.json", "--trace", "trace.json", "--", *command)
    saved = [(tmp_path / name).read_text() for name in ("run.json", "trace.json")]
    assert "hunter2" not in "".join([*saved, outcome.stderr])
    assert json.loads(saved[0])["feed"]["name"] == "env train.py (and 4 arguments)"


@pytest.mark.parametrize(
    ("arguments", "code", "phrase"),
    [
        (["no-such-program"], 127, "cannot run no-such-program"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["--out", "absent/run.json", "touch", "ran"], 2, "does not exist"),
        (["--pid", "1", "touch", "ran"], 2, "not both"),
        (["--pid", "99999999999"], 2, "no process"),
    ],
)
def test_what_cannot_be_watched_is_refused_before_it_runs(cli, tmp_path, arguments, code, phrase):
    cli("watch", *arguments).assert_error(code, phrase)
    assert not (tmp_path / "ran").exists()


def test_from_python_it_returns_the_record():
    before = signal.getsignal(signal.SIGINT)
    record = iopath_bench.watch(["sh", "-c", "sleep 0.7; exit 2"], duration=0.3)
    assert (record.feed.exit_code, record.complete) == (2, True)
    assert signal.getsignal(signal.SIGINT) is before
