from collections import Counter

import pytest

from iopath_bench.pipeline.worker.seen_files import File, Seen, choose_cache

GB = 10**9


def files(count, size_bytes, device=1, folder="/data"):
    return [File(f"{folder}/{index}", size_bytes, device) for index in range(count)]


def seen(opened=(), held=(), mapped=(), samples=100):
    return Seen(Counter(opened), {*held, *mapped}, set(mapped), samples)


IMAGES, ARCHIVE = files(100, 100_000), files(1, GB)


@pytest.mark.parametrize(
    ("what", "size_bytes"),
    [(seen(IMAGES), GB), (seen(files(8, 1000) * 12), 8000), (seen(ARCHIVE, held=ARCHIVE), GB)],
    ids=["a new file for each sample", "the same few files", "an archive that stays open"],
)
def test_a_hundredth_of_an_epoch_gives_the_datasets_size(what, size_bytes):
    assert what.dataset_bytes(0.01) == pytest.approx(size_bytes)


@pytest.mark.parametrize(
    ("asked", "what", "epoch_fraction", "has_short_epochs", "expected"),
    [
        ("auto", seen(IMAGES), 0.5, True, ("warm", True)),
        ("auto", seen(IMAGES), 0.01, False, (None, True)),
        ("auto", seen(IMAGES), 0.001, False, ("cold", False)),
        ("auto", seen(IMAGES), None, False, (None, False)),
        ("auto", seen(held=ARCHIVE), 0.01, False, (None, False)),
        ("auto", seen(held=ARCHIVE), 0.5, True, ("warm", False)),
        ("auto", seen(ARCHIVE), 0.001, False, (None, False)),  # a shard, or an index read once
        ("auto", seen(IMAGES + files(1, GB // 10, folder="/index")), 0.01, False, (None, False)),
        ("auto", seen(mapped=ARCHIVE), 0.5, True, ("warm", False)),
        ("auto", seen(), 0.5, True, (None, False)),
        ("warm", seen(IMAGES), 0.001, True, ("warm", False)),
        ("warm", seen(IMAGES), 0.001, False, (None, False)),
        ("cold", seen(ARCHIVE, mapped=ARCHIVE), None, False, ("cold", False)),
    ],
)
def test_the_cache_is_set_only_as_far_as_that_can_be_done(
    asked, what, epoch_fraction, has_short_epochs, expected
):
    choice = choose_cache(asked, what, epoch_fraction, 2 * GB, has_short_epochs=has_short_epochs)
    assert choice == expected


def test_the_file_system_that_gives_the_most_bytes_is_the_one_tested(tmp_path):
    samples = files(2, 1000, tmp_path.stat().st_dev, tmp_path)
    summary = seen([*files(10, 10, device=-1), *samples], samples=2).summary(decoded_bytes=0)
    assert summary.files.paths == [file.path for file in samples]
    assert (summary.folder, summary.max_sample_bytes) == (str(tmp_path), 1050)


@pytest.mark.parametrize(
    ("file_bytes", "is_mapped", "expected"),
    [(100_000, False, False), (100, False, True), (5000, False, True), (100_000, True, True)],
    ids=["images", "labels", "annotations", "images beside a mapped file"],
)
def test_files_vouch_for_cold_reads_only_if_they_can_be_the_samples(
    tmp_path, file_bytes, is_mapped, expected
):
    opened = files(100, file_bytes, tmp_path.stat().st_dev, tmp_path)
    summary = seen(opened, mapped=opened[:is_mapped]).summary(decoded_bytes=100 * 600_000)
    assert summary.may_read_unseen == expected
