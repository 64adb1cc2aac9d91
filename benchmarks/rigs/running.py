"""Runs iopath as a user does: in a process of its own."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import SkipTest

import psutil

MARK = "IOPATH_TEST_MARK"
PROJECT = Path(__file__).parents[2]
QUICK = str(Path(__file__).with_name("quick.toml"))


def shared_data(name):
    """Real machines' output is kept beside the project, and not in it."""
    folder = PROJECT.parent / "shared/data" / name
    if not folder.is_dir():
        raise SkipTest(f"../shared/data/{name} is absent")
    return folder


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str

    @property
    def record(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    def finding(self, finding_id):
        [finding] = [one for one in self.record["findings"] if one["id"] == finding_id]
        return finding

    def assert_error(self, code, *phrases):
        assert self.code == code, self.stderr
        assert "Traceback" not in self.stderr
        message = self.stderr[self.stderr.index("error: ") :]
        for phrase in phrases:
            assert phrase in message


class Iopath:
    def __init__(self, folder, environment):
        self.folder = folder
        self.environment = dict(environment)
        self.wrapper = []

    def __call__(self, *arguments, stdin=b""):
        return finish(self.start(*arguments), stdin)

    def start(self, *arguments):
        return subprocess.Popen(
            [*self.wrapper, sys.executable, "-m", "iopath_bench", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self.folder,
            env={**os.environ, **self.environment},
        )

    def plant(self, code):
        """Runs `code` at the start of iopath and of each of its workers."""
        folder = self.folder / "planted"
        folder.mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(code)
        paths = filter(None, (str(folder), os.environ.get("PYTHONPATH")))
        self.environment["PYTHONPATH"] = os.pathsep.join(paths)

    def mount_first(self, *commands):
        """In a mount namespace of iopath's own, which ends with it."""
        if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
            raise SkipTest("mount namespaces are not allowed here")
        script = " && ".join([*commands, 'exec "$@"'])
        self.wrapper = ["unshare", "-m", "sh", "-c", script, "sh", *self.wrapper]

    def as_a_program(self):
        """An environment for the shell scripts, in which IOPATH names this iopath."""
        path = self.folder / "iopath"
        if not path.exists():
            python = shlex.join(["env", f"PYTHONPATH={PROJECT}", sys.executable])
            path.write_text(f'#!/bin/sh\nexec {python} -m iopath_bench "$@"\n')
            path.chmod(0o755)
        return {**os.environ, **self.environment, "IOPATH": str(path)}

    def processes(self):
        return marked_processes(self.environment[MARK])


def finish(process, stdin=b""):
    stdout, stderr = process.communicate(stdin)
    return Outcome(process.returncode, stdout.decode(), stderr.decode())


def wait_for_progress(process, phrase):
    seen = b""
    while phrase.encode() not in seen:
        chunk = os.read(process.stderr.fileno(), 4096)
        assert chunk, f"ended before {phrase!r}: {seen.decode()}"
        seen += chunk


def wait_until(condition, timeout_s=20):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return result


def marked_processes(mark, wait_s=0):
    def find():
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK) == mark:
                    found.append(process)
        return found

    wait_until(lambda: not find(), wait_s)
    return find()
