"""Whole runs of the real fio, each in every format. They are saved, so that tests repeat exactly.

To save those that are new: python -m tests.support.fio_runs
"""

import gzip
import json
import re
import signal
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

SAVED = Path(__file__).with_suffix(".json.gz")
_NULL = "--ioengine=null --direct=1 --size=1g --time_based --runtime=2100ms"
# No two have a rate in common, so a figure shows which run it is from.
HEALTHY = {
    "reader": f"{_NULL} --name=reader --rw=read --bs=1m --rate_iops=700",
    "mixed": f"{_NULL} --name=mixed --rw=randrw --rwmixread=70 --bs=8k --rate_iops=1900,810",
    "clones": f"{_NULL} --name=clones --rw=randread --bs=16k --rate_iops=430 --numjobs=3",
    "groups": f"{_NULL} --group_reporting --name=first --rw=read --bs=64k --rate_iops=1150 "
    "--numjobs=2 --name=second --stonewall --rw=write --bs=128k --rate_iops=260",
    "pair": f"{_NULL} --name=in --rw=read --bs=32k --rate_iops=3100 "
    "--name=out --rw=write --bs=256k --rate_iops=340",
    "wal": "--name=wal --rw=write --bs=4k --size=600k --fdatasync=1 --rate_iops=90",
}
FAILED = {
    # The file ends before the job does.
    "io-error": "--readonly --name=short --filename=short --size=8m --bs=4k --rate_iops=150",
    "interrupted": f"{_NULL} --name=stopped --runtime=60 --bs=4k --rate_iops=55",
}
_SHORT = "--thread --ioengine=null --size=1g --time_based --runtime=1100ms"
_ALL = f"{_SHORT} --output-format=normal,json+,terse"
_CHAIN = "--name=a --rate_iops=1000 --name=b --wait_for=a --rate_iops=300"
_JSON = f"{_SHORT} --output-format=json"
_STOPPED = "--name=a --time_based=1 --runtime=60 --rate_iops=1000"
# What each command line printed. The null engine moves nothing, and the rate limits hold.
OTHERS = {
    "two groups": f"{_ALL} --name=readers --rw=randread --bs=8k --rate_iops=1000 --numjobs=2 "
    "--name=mixed --new_group --rw=rw --bs=64k --rate_iops=500",
    "chain": f"{_ALL} {_CHAIN}",
    "merged chain": f"{_JSON} --group_reporting {_CHAIN}",
    "merged pair": f"{_JSON} --group_reporting --name=a --rw=write --rate_iops=200 "
    "--name=b --rw=read --rate_iops=800",
    "unified": f"{_JSON} --name=a --rw=rw --rate_iops=500 --unified_rw_reporting=1",
    "both": f"{_SHORT} --output-format=normal,terse --name=a --rw=rw --rate_iops=500 --numjobs=2 "
    "--unified_rw_reporting=both",
    **{f"brief {n}": f"{_JSON} --name=a --runtime=200ms --rate_iops=100" for n in range(3)},
    **{
        f"terse {n}": f"{_SHORT} --minimal --terse-version={n} --name=a --rw=write --rate_iops=500"
        for n in (2, 3, 4, 5)
    },
    **{
        f"{what} {form}": f"{_SHORT} --output-format={form} {options}"
        for form in ("json", "normal")
        for what, options in (
            ("snapshots", "--status-interval=300ms --name=a --rate_iops=1000"),
            ("interrupted", _STOPPED),
        )
    },
}


@cache
def _saved():
    return json.loads(gzip.decompress(SAVED.read_bytes()))


def fio_output(name):
    return _saved()[name]


@cache
def fio_runs():
    """By name, and then by format."""
    return {name: _saved()[name] for name in HEALTHY | FAILED}


def in_each_format(text):
    """From `--output-format=normal,json,terse`. Each keeps fio's messages."""
    document = re.search(r"(?ms)^\{$.*^\}$\n", text)[0]
    terse = "".join(re.findall(r"(?m)^[345];fio.*\n", text))
    messages = "".join(re.findall(r"(?m)^fio: .*\n", text))
    normal = re.sub(r"(?m)^[345];fio.*\n", "", text.replace(document, ""))
    return {"all": text, "normal": normal, "json": messages + document, "terse": messages + terse}


def capture(name, options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "short").write_bytes(bytes(2**20))
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(["fio", *options.split()], cwd=folder, text=True, **streams)
        if name.startswith("interrupted"):
            time.sleep(3)
            process.send_signal(signal.SIGINT)
        return process.communicate()[0]


if __name__ == "__main__":
    runs = dict(_saved())
    for name, options in (HEALTHY | FAILED).items():
        if name not in runs:
            runs[name] = in_each_format(
                capture(name, f"--output-format=normal,json,terse {options}")
            )
    runs |= {name: capture(name, options) for name, options in OTHERS.items() if name not in runs}
    SAVED.write_bytes(gzip.compress(json.dumps(runs).encode(), mtime=0))
