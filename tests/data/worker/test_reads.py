import errno

import pytest

from iopath_bench.data.worker.reads import file_reader

MIB = 2**20


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (file := tmp_path_factory.mktemp("reads") / "file").write_bytes(bytes(2 * MIB + 5))
    return str(file)


@pytest.mark.parametrize(
    ("pattern", "samples"),
    [
        ("whole", 1),
        ("chunked", 1),
        ("first-page", 1),
        ("stream", 20),
        ("buffered-stream", 20),
        ("records", 20),
    ],
)
def test_a_pattern_counts_the_samples_in_a_file(path, pattern, samples):
    assert sum(file_reader(pattern, 100_000, cold=True)(path)) == samples


@pytest.mark.parametrize(("pattern", "samples"), [("whole", 1), ("first-page", 1), ("stream", 2)])
def test_direct_reads_count_files_or_whole_requests(path, pattern, samples):
    try:
        counts = list(file_reader(pattern, MIB, cold=True, direct=True)(path))
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        pytest.skip("this file system refuses O_DIRECT")
    assert sum(counts) == samples
