import shutil
import signal
import subprocess
import sys

import pytest

from benchmarks.rigs.running import finish, wait_for_progress

LISTENS = """
import signal, sys
numbers = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGRTMIN + 3}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print("ready", file=sys.stderr, flush=True)
sys.exit(7 * all(signal.sigtimedwait(numbers, 10) for _ in numbers))
"""


@pytest.mark.parametrize("names", ["PIPE", "XFSZ INT TERM"])
def test_a_signal_that_the_shell_ignores_stays_ignored(iopath, names):
    iopath.wrapper = ["sh", "-c", f"trap '' {names}; \"$@\"; exit", "sh"]
    command = ["/bin/grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"]
    alone = subprocess.run([*iopath.wrapper, *command], capture_output=True, text=True)
    assert iopath("watch", *command).stdout == alone.stdout


@pytest.mark.parametrize(
    ("parent", "script"),
    [
        ("sh", '"$@"; exit'),
        ("sh", 'exec "$@"'),  # which leaves this Python as the parent
        ("systemd", "trap '' PIPE; env --default-signal=PIPE \"$@\"; exit"),
    ],
)
def test_a_sigpipe_that_was_not_ignored_keeps_its_default(iopath, tmp_path, parent, script):
    iopath.wrapper = [shutil.copy("/bin/sh", tmp_path / parent), "-c", script, "sh"]
    outcome = iopath("watch", "sh", "-c", "echo started; kill -PIPE $$; echo alive")
    assert outcome.stdout == "started\n"


def test_a_wrapper_that_ends_in_exec_can_pass_on_what_it_ignored(cli, monkeypatch):
    monkeypatch.setenv("IOPATH_SIGIGN", "0000000000001000")
    outcome = cli("watch", "sh", "-c", "kill -PIPE $$; echo alive$IOPATH_SIGIGN")
    assert outcome.stdout == "alive\n"


def test_a_program_named_by_its_path_has_no_further_signal_ignored(iopath):
    command = ["/bin/grep", "^SigIgn", "/proc/self/status"]
    assert iopath("watch", *command).stdout == subprocess.check_output(command, text=True)


def test_an_ignored_sigchld_is_inherited_and_does_not_lose_the_exit_code(iopath):
    iopath.wrapper = ["env", "--ignore-signal=CHLD"]
    code = "import signal as s; exit(6 + (s.getsignal(s.SIGCHLD) == s.SIG_IGN))"
    assert iopath("watch", sys.executable, "-c", code).code == 7


def test_a_job_that_listens_for_an_ignored_or_blocked_signal_gets_it(iopath):
    iopath.wrapper = ["env", "--ignore-signal=USR1", "--block-signal=USR2"]
    process = iopath.start("watch", sys.executable, "-c", LISTENS)
    wait_for_progress(process, "ready")
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGRTMIN + 3):
        process.send_signal(number)
    assert finish(process).code == 7
