import random
import resource
from statistics import fmean

import pytest

from iopath_bench.data.messages import Files
from iopath_bench.pipeline.worker.costs import in_typical_batches, sample_costs


def sized_files(folder, sizes):
    paths = [folder / str(index) for index in range(len(sizes))]
    for path, size in zip(paths, sizes, strict=True):
        path.write_bytes(bytes(size))
    return Files(list(map(str, paths)), sizes)


def test_the_first_batches_have_the_datasets_mean_size(tmp_path):
    rng = random.Random(0)
    sizes = [round(rng.lognormvariate(7, 0.6)) for _ in range(256)]
    ordered = in_typical_batches(sized_files(tmp_path, sizes), 16).labels
    assert sorted(ordered) == sorted(sizes)
    for first in (0, 16, 32):
        assert fmean(ordered[first : first + 16]) == pytest.approx(fmean(sizes), rel=0.02)


def test_fewer_files_than_a_batch_are_all_kept(tmp_path):
    assert in_typical_batches(sized_files(tmp_path, [3, 1]), 16).labels == [1, 3]


def test_a_loader_that_fails_at_its_first_batch_is_named_and_the_rest_are_timed():
    makers = {"stock": lambda: list, "fast": lambda: lambda: 1 / 0}
    costs, failed = sample_costs(makers, 0.01, processes=1, meanwhile=lambda: None)
    assert list(costs) == ["stock"]
    assert "ZeroDivisionError" in failed["fast"].message


def test_a_loader_is_not_charged_for_growing_the_heap_again_and_again(tmp_path):
    log = tmp_path / "faults"

    def make():
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        pictures = [b"x" * 2**20 for _ in range(100)]  # more than malloc would keep by itself
        del pictures
        with log.open("a") as lines:
            print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before, file=lines)

    sample_costs({"stock": lambda: make}, 0.05, processes=1, meanwhile=lambda: None)
    first, *later = map(int, log.read_text().split())
    assert max(later) < first / 10
