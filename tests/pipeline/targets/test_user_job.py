"""Reading a watched job's files again."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.rigs import faults
from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.experiment import Experiment
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.targets.user_job import files_waited_for, reads_of
from iopath_bench.system.run import recording

FILE_BYTES = 2**17


def probe(folder):
    profile = load_profile(Path(__file__).with_name("brief.toml"))
    observer = SimpleNamespace(files=lambda: sorted(map(str, folder.iterdir())))
    with recording("watch", profile.watch, None) as run:
        run.record.feed = JobFeed(name="job", consumer="cpu", starved_is_estimate=True)
        experiment = Experiment(run, profile)
        with experiment.cleanup:
            if files := files_waited_for(experiment, observer):
                experiment.time([reads_of(experiment, files, readers=1, cache=None)])
    return run.record


def write_files(folder):
    folder.mkdir()
    for index in range(8):
        with (folder / str(index)).open("wb") as file:
            file.write(os.urandom(FILE_BYTES))
            os.fsync(file.fileno())
    return folder


@pytest.mark.root
def test_testing_the_jobs_files_leaves_the_page_cache_as_it_was(tmp_path):
    with faults.loop_disk(tmp_path, 20_000_000) as disk:
        paths = sorted(write_files(disk.path / "files").iterdir())
        for path in paths[4:]:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        feed = probe(disk.path / "files").feed
        cached = subprocess.check_output(["fincore", "-nbo", "RES", *paths]).split()
    assert feed.rate("storage") > 0
    assert feed.probed_file_bytes == FILE_BYTES
    assert list(map(int, cached)) == [FILE_BYTES] * 4 + [0] * 4


@pytest.mark.root
def test_storage_that_cannot_be_read_past_the_cache_is_left_alone(tmp_path):
    with faults.slow_mount(tmp_path, write_files(tmp_path / "files"), no_direct=True) as mount:
        [finding] = probe(mount.path).findings
    assert finding.id == "storage.not-measured"
    assert "refuses O_DIRECT" in finding.message
