"""Stops a long command from outside, and lists the harm that this did."""

import os
import signal
import subprocess
import uuid
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil

from benchmarks.rigs.images import snapshot, write_images
from benchmarks.rigs.pci import Part, port, write_sysfs
from benchmarks.rigs.running import MARK, PROJECT, QUICK, Iopath, finish, marked_processes
from iopath_bench import InputError, check_links, load_record, save_record

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
_MODEL = f"{PROJECT}/benchmarks/jobs/paced_model.py:build"
_ON_THE_CPU = ("--model", _MODEL, "--device", "cpu")
LONG_COMMANDS = {
    "saturate": ("saturate", "--data", "mine/images", "--scratch", "mine", "--emulate", 900),
    "storage": ("storage", "mine", "--write"),
    "check-links": ("check-links", "--sysfs", "sys", "--watch", 3),
    "watch": ("watch", "--duration", 3),
    "audit": ("audit", "--scratch", "mine", "--write"),
    "bench train": ("bench", "train", *_ON_THE_CPU, "--batch-size", "2,4"),
    "bench soak": ("bench", "soak", *_ON_THE_CPU, "--duration", 6),
    "bench scaling": ("bench", "scaling", *_ON_THE_CPU, "--ranks", 2, "--scaling", "weak"),
    "bench ops": ("bench", "ops", "--op", "add,softmax", "--device", "cpu"),
    "bench llm": ("bench", "llm", "--concurrency", 2, "--requests", 40),
    "suite": ("suite", "--scratch", "mine"),
}
_PROFILE = f"""extends = "{QUICK}"
saturate.fio = true
suite.inference.enabled = false
suite.training.models = ["{_MODEL}"]
"""
STOPS_WITHIN_S = 30


def _signal_each(processes, number):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


class Workplace:
    """A folder of a user's own files, with an earlier record where the new one is to go."""

    def __init__(self, folder, **environment):
        self.folder, self._mark = folder, uuid.uuid4().hex
        homes = {name: str(folder / "home") for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME")}
        self._temporary = TemporaryDirectory()  # not in `folder`: a socket's path must be short
        homes["TMPDIR"] = self._temporary.name
        self.iopath = Iopath(folder, {MARK: self._mark, **homes, **environment})
        write_images(folder / "mine/images", 24)
        (folder / "mine/notes.txt").write_text("not iopath's")
        write_sysfs([port((4, 16), Part("gpu", (4, 16)))], folder / "sys")
        (folder / "short.toml").write_text(_PROFILE)
        save_record(check_links(sysfs=folder / "sys"), folder / "run.json")
        self._mine = snapshot(folder / "mine")

    def start(self, name, out="run.json"):
        return self.iopath.start(*LONG_COMMANDS[name], "--profile", "short.toml", "--out", out)

    def scratch_files(self, of_fio=False):
        """With `of_fio`, only its file. Otherwise, each scratch folder's lock."""
        found = []
        for top in (self.folder / "mine", self._temporary.name):
            found += [name for _, _, names in os.walk(top) for name in names]
        return [name for name in found if name == ("data" if of_fio else "iopath.lock")]

    def stop(self, process, number, every_process=False):
        """With `every_process`, as Slurm does: it signals each, and kills what outlives the job."""
        others = self.iopath.processes() if every_process else []
        process.send_signal(number)
        _signal_each([one for one in others if one.pid != process.pid], number)
        try:
            process.wait(STOPS_WITHIN_S)
            _signal_each(self.iopath.processes() if every_process else [], signal.SIGKILL)
        except subprocess.TimeoutExpired:
            process.kill()
            return [f"it still ran {STOPS_WITHIN_S} s later", *self.harm(finish(process))]
        return self.harm(finish(process))

    def harm(self, outcome):
        found = []
        for process in marked_processes(self._mark, wait_s=10):
            found.append(f"it left {' '.join(process.cmdline())}")
            process.kill()
        if "Traceback" in outcome.stderr or "iopath itself failed" in outcome.stderr:
            found.append(f"it crashed: {outcome.stderr[-300:]}")
        found += [f"it left $TMPDIR/{name}" for name in os.listdir(self._temporary.name)]
        now = snapshot(self.folder / "mine")
        found += [f"it changed {path}" for path, _ in now.items() ^ self._mine.items()]
        try:
            load_record(self.folder / "run.json")
        except InputError as error:
            found.append(error.message)
        return found
