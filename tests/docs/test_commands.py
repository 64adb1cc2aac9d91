"""Runs each command that the docs show, among files of the names that it uses.

One that measures is interrupted when it first reports progress, by when it has accepted its options
and opened its files. The tests of each command run it to its end.
"""

import gzip
import os
import re
import select
import shlex
import shutil
import signal
import subprocess

import pytest

from benchmarks.rigs.running import PROJECT, finish
from benchmarks.rigs.servers import chat_server, free_port, program, running
from iopath_bench import save_record
from tests.support.images import write_images
from tests.support.nodes import judged, measured
from tests.support.pages import PAGES, blocks_of
from tests.support.pci import Part, lspci_text, port, write_sysfs
from tests.support.stopping import STOPS_WITHIN_S

_UNDER_A_LAUNCHER = re.compile(r"(?:srun|torchrun) .*? (?=iopath )")
_PROGRESS = re.compile(rb"^( *\d+ s|NODE)  ", re.MULTILINE)
_SILENT_S = 8  # with --brief, there is no progress


def documented_commands():
    blocks = (block for page in PAGES for block in blocks_of(page, "sh"))
    for line in "".join(blocks).splitlines():
        words = shlex.split(_UNDER_A_LAUNCHER.sub("", line), comments=True)
        if words[0] == "scripts/run":
            words[0] = "iopath"
        if words[0] == "scripts/node-audit.sh":  # it is silent, so it gets to write fio's file
            words.append("--profile=quick")
        if words[0] in ("iopath", "scripts/node-audit.sh"):
            yield shlex.join(words)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documented")
    for name in ("data/imagenet/train", "shared/train", "labelled", "train"):
        write_images(folder / name, 3)
    for name in ("mnt/nvme/tmp", "var/lib/prometheus/node-exporter", "before", "after", "audits"):
        (folder / name).mkdir(parents=True)
    for name in ("good-node", "before", "after", "before/1", "after/1", "audits/1"):
        save_record(judged(measured()), folder / f"{name}.json")
    tree = [port((4, 16), Part("gpu", (4, 16)))]
    write_sysfs(tree, folder / "host/sys")
    (folder / "nvidia-bug-report.log.gz").write_bytes(gzip.compress(lspci_text(tree).encode()))
    job = ("--name=a", "--ioengine=null", "--size=1m", "--output-format=json", "--output=fio.json")
    subprocess.run([program("fio"), *job], cwd=folder, check=True)
    case = '{"arg_type": "default", "dtype": "float32", "M": 8, "K": 8, "N": 8}'
    (folder / "gemm.json").write_text(f'{{"cases": [{case}]}}')
    (folder / "train.py").write_text((PROJECT / "examples/torch_workload.py").read_text())
    return folder


@pytest.fixture(scope="module")
def address():
    with chat_server() as address:
        yield address


def here(word, folder, pid):
    """An example's paths, port and process stand for the user's own."""
    if word.startswith("scripts/"):
        return str(PROJECT / word)
    stand_ins = {"4242": str(pid), "9464": str(free_port())}
    return f"{folder}{word}" if word.startswith("/") else stand_ins.get(word, word)


def interrupt_at_first_progress(process):
    seen = b""
    while not _PROGRESS.search(seen) and select.select([process.stderr], [], [], _SILENT_S)[0]:
        if not (chunk := os.read(process.stderr.fileno(), 4096)):
            process.wait()
            break
        seen += chunk
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGINT)
        process.wait(STOPS_WITHIN_S)
    outcome = finish(process)
    outcome.stderr = seen.decode(errors="replace") + outcome.stderr
    return outcome


@pytest.mark.parametrize("command", dict.fromkeys(documented_commands()))
def test_a_documented_command_runs(command, iopath, files, address, tmp_path):
    shutil.copytree(files, tmp_path, symlinks=True, dirs_exist_ok=True)
    environment = iopath.as_a_program() | {"OPENAI_API_BASE": address, "OPENAI_API_KEY": ""}
    environment["PATH"] = f"{tmp_path}:{environment['PATH']}"
    for name in ("python", "torchrun"):  # the user's job, which ends at once
        (tmp_path / name).symlink_to(shutil.which("true"))
    with running("sleep", 60) as job:
        process = subprocess.Popen(
            [here(word, tmp_path, job.pid) for word in shlex.split(command)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
            cwd=tmp_path,
            env=environment,
            start_new_session=True,
        )
        outcome = interrupt_at_first_progress(process)
    assert outcome.code in (0, 1, 3, 130, -signal.SIGINT), outcome.stderr
    assert "error: " not in outcome.stderr
    assert "Traceback" not in outcome.stderr
