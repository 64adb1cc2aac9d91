import re
import time
from collections.abc import Hashable
from pathlib import Path

from iopath_bench.compare.command import read_run
from iopath_bench.compare.judge.fleet.nodes import Expected
from iopath_bench.compare.judge.fleet.verdict import judge_fleet
from iopath_bench.compare.runs import SavedRun
from iopath_bench.compare.settings import FleetOptions
from iopath_bench.core import units
from iopath_bench.core.errors import InputError
from iopath_bench.core.options import entry_point
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import record_files
from iopath_bench.core.textfile import display_name, read_text
from iopath_bench.system.run import recording

_FILES_WORTH_PROGRESS = 500
_HOSTS_LIMIT_BYTES = 10_000_000
_HOSTS_HINT = "give one host name on each line, as `scontrol show hostnames` writes them."


@entry_point
def fleet(options: FleetOptions) -> Record:
    """Which of these nodes stand out from their peers? `records` are files and folders.

    `expect` is how many nodes there should be, or a file of their host names.
    """
    profile, expected = options.profile, _expected(options.expect)
    files = record_files(options.records)
    source = units.count(len(files), "record")
    with recording("fleet", profile.fleet, options.listener, source=source) as run:
        nodes: dict[Hashable, SavedRun] = {}
        damaged: dict[str, str] = {}
        for done, file in enumerate(files, 1):
            if done % _FILES_WORTH_PROGRESS == 0:
                run.progress(f"reading {source}", f"{done:,} so far")
            try:
                if node := _node_in(file):
                    nodes.setdefault(node.key, node)
            except InputError as error:
                damaged[file] = error.message
        if not nodes:
            reason = next(iter(damaged.values()), "those are results of `fleet` or `compare`.")
            raise InputError(f"no node's record could be read: {reason}")
        run.record.fleet, findings = judge_fleet(
            list(nodes.values()), damaged, expected, time.time(), profile
        )
        run.add(findings)
    return run.record


def _node_in(file: str) -> SavedRun | None:
    """The record is freed here, so that the next is decoded into the same memory."""
    read = read_run(file)
    return read[1] if read else None


def _expected(expect: int | str | Path | None) -> Expected:
    if isinstance(expect, str) and re.fullmatch(r"-?[0-9]{1,9}", expect):
        expect = int(expect)
    if isinstance(expect, int) and expect < 1:
        raise InputError(f"--expect needs a count of 1 or more, or a file of hosts, not {expect}.")
    return _hosts_in(expect) if isinstance(expect, str | Path) else expect


def _hosts_in(file: str | Path) -> list[str]:
    """Also from MPI's hostfiles, with `node1 slots=8` or `node1:8` on a line."""
    text = read_text(file, limit_bytes=_HOSTS_LIMIT_BYTES, hint=_HOSTS_HINT)
    words = re.sub(r"#.*", "", text).replace(",", " ").split()
    hosts = [re.sub(r":\d+$", "", word) for word in words if "=" not in word]
    odd = next((host for host in hosts if not re.fullmatch(r"\w[\w.-]*", host)), None)
    if odd is not None or not hosts:
        problem = (
            "names no host" if odd is None else f'holds "{odd[:40]}", which is not a host name'
        )
        raise InputError(f"{display_name(file)} {problem}.", _HOSTS_HINT)
    return list(dict.fromkeys(hosts))
