import os
import signal
import time

import pytest

from iopath_bench import InputError, MeasurementError
from iopath_bench.core.errors import NotInstalledError
from iopath_bench.process.children import BARE_PYTHON, keeper, output_of
from iopath_bench.process.messages import Job, Message
from iopath_bench.process.worker import WorkerTimeoutError, run_worker


class Said(Message, frozen=True):
    text: str


class Act(Job, frozen=True):
    part: str

    def run(self, channel):
        channel.progress("acting")
        match self.part:
            case "refuse":
                raise InputError("no such file.", "name another.")
            case "lack":
                raise NotInstalledError("fio is not installed.")
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "chatter":
                while not time.sleep(0.01):
                    channel.progress("acting")
            case text:
                channel.send(Said(text))
                channel.send(Said(os.environ["TMPDIR"]))


def run(part, **limits):
    return run_worker(Act(part), stall_timeout_s=60, on_progress=lambda *_: None, **limits)


def test_a_job_that_no_list_names_runs_and_leaves_no_temporary_folder():
    said, folder = run("caf\udce9")
    assert (said, os.path.exists(folder.text)) == (Said("caf\udce9"), False)


@pytest.mark.parametrize(
    ("part", "error", "message"),
    [
        ("refuse", InputError, "no such file"),
        ("lack", NotInstalledError, "fio is not installed"),
        ("crash", MeasurementError, "killed by SIGKILL while acting"),
    ],
)
def test_its_failure_keeps_its_kind(part, error, message):
    with pytest.raises(error, match=message):
        run(part)


def test_progress_does_not_extend_a_time_limit():
    with pytest.raises(WorkerTimeoutError):
        run("chatter", time_limit_s=1.5)


def test_a_command_that_hangs_gives_no_output():
    assert output_of(["echo", "there"], 60) == b"there\n"
    assert output_of(["sleep", "60"], 0.1) is None


def test_a_keeper_undoes_its_work_when_its_input_closes(tmp_path):
    code = f"print('ready', flush=True); open(0).read(); open({str(tmp_path / 'undone')!r}, 'w')"
    with keeper([*BARE_PYTHON, "-c", code], 60) as answer:
        assert (answer, os.listdir(tmp_path)) == ("ready", [])
    assert os.listdir(tmp_path) == ["undone"]
    with pytest.raises(TimeoutError), keeper(["sleep", "60"], 0.1):
        pass
