import os
import subprocess

import pytest

from benchmarks.rigs import faults
from benchmarks.rigs.running import QUICK
from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.watch.storage import probe_files
from iopath_bench.system.run import recording
from tests.support.watched import Judged, rank, training

FILE_BYTES = 2**17


def probe(folder):
    settings = load_profile(QUICK).saturate
    with recording("watch", settings, None) as run:
        paths = sorted(map(str, folder.iterdir()))
        try:
            return probe_files(run, Judged(rank(training(0.5))).feed, paths, settings)
        except MeasurementError as error:
            return error.message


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
        assert probe(disk.path / "files").rate("storage") > 0
        cached = subprocess.check_output(["fincore", "-nbo", "RES", *paths]).split()
    assert list(map(int, cached)) == [FILE_BYTES] * 4 + [0] * 4


@pytest.mark.root
def test_storage_that_cannot_be_read_past_the_cache_is_left_alone(tmp_path):
    with faults.slow_mount(tmp_path, write_files(tmp_path / "files"), no_direct=True) as mount:
        assert "refuses O_DIRECT" in probe(mount.path)
