"""Real folders in which the files that iopath can read are not the dataset."""

import os

import numpy as np
import pytest
from PIL import Image

from benchmarks.rigs.images import write_untidy_folder
from iopath_bench.core.errors import InputError
from iopath_bench.data.judge import gaps
from iopath_bench.data.messages import ListFiles
from iopath_bench.data.sources import local
from iopath_bench.data.worker import listing
from tests.support.channels import Inbox


@pytest.fixture(autouse=True)
def no_write_back(monkeypatch):
    monkeypatch.setattr(local, "_DIRTY_FOR_S", -60)


def listed(folder, kind="images"):
    inbox = Inbox()
    listing.list_files(ListFiles(folder=str(folder), kind=kind, seed=0, spot_checks=True), inbox)
    return inbox.events[0]


def write(folder, count, suffix, size=None):
    """With a size, they hold zeros. Without, they are small and sound."""
    folder.mkdir(exist_ok=True)
    for path in (folder / f"{index}{suffix}" for index in range(count)):
        if size is not None:
            path.touch()
            os.truncate(path, size)
        elif suffix.endswith(".npy"):
            np.save(path, np.zeros(600, np.uint8))
        elif suffix == ".bin":
            path.write_bytes(bytes(700))
        else:
            Image.new("L", (64, 64)).save(path)


def bars(folder, kind="images"):
    return [gap.message for gap in gaps(listed(folder, kind).dataset) if gap.bars_a_verdict]


@pytest.mark.parametrize(
    ("kind", "own", "count", "other", "size", "named"),
    [
        ("images", ".png", 16, ".tif", 6_000_000, "16 .tif files (96 MB)"),
        ("images", ".jpg", 16, ".DCM", 600, "16 .dcm files"),
        ("images", ".jpg", 16, "", 50_000, "16 files with no suffix"),
        ("images", ".jpg", 1, ".h5", 10**9, "1 .h5 file (1 GB)"),
        ("images", ".png", 1, ".zip", 10**9, "1 .zip file (1 GB)"),
        ("tokens", ".bin", 8, ".parquet", 10**6, "8 .parquet files"),
        ("volumes", ".npy", 16, ".nii.gz", 10**6, "16 .nii.gz files"),
    ],
)
def test_another_type_that_is_most_of_the_bytes_bars_a_verdict(
    tmp_path, kind, own, count, other, size, named
):
    write(tmp_path / "masks", 16, own)
    write(tmp_path / "images", count, other, size)
    [message] = bars(tmp_path, kind)
    assert named in message


@pytest.mark.parametrize(
    ("place", "count", "suffix", "size", "is_named", "is_barred"),
    [
        (".", 1, ".tar", 40_000, False, False),  # what they were unpacked from
        (".", 3, ".zip", 10**8, True, False),
        (".", 1, ".tar.gz", 10**9, True, False),
        (".", 2, ".ckpt", 10**9, True, False),
        ("masks", 40, ".npy", 10**6, False, False),
        ("images", 40, "_gt.mat", 10**6, False, False),
        ("annotations", 1, ".parquet", 10**9, False, False),
        (".", 3, ".tar", 10**8, True, True),
        (".", 1, "scans_with_labels.h5", 10**9, True, True),
        ("labelled", 40, ".tif", 10**6, True, True),
    ],
)
def test_downloads_checkpoints_and_annotations_cost_no_verdict(
    tmp_path, place, count, suffix, size, is_named, is_barred
):
    write(tmp_path / "images", 40, ".jpg")
    for path in (tmp_path / "images").iterdir():
        os.truncate(path, 600)
    write(tmp_path / place, count, suffix, size)
    assert [gap.bars_a_verdict for gap in gaps(listed(tmp_path).dataset)] == [is_barred] * is_named


def test_an_archive_annotations_and_clutter_do_not(tmp_path):
    write_untidy_folder(tmp_path)
    write(tmp_path / "boxes", 13, ".xml", 10**6)
    write(tmp_path / ".git", 1, ".pack", 10**9)
    write(tmp_path, 1, ".tar", round(1.1 * listed(tmp_path).dataset.total_bytes))
    assert bars(tmp_path) == []


@pytest.mark.parametrize(
    ("kind", "own", "count", "size"),
    [
        ("images", ".jpg", 24, 300),
        ("images", ".jpg", 4, 10**6),
        ("tokens", ".bin", 24, 0),
        ("volumes", ".npy", 24, 700),
    ],
)
def test_mostly_unreadable_files_or_bytes_bar_a_verdict(tmp_path, kind, own, count, size):
    write(tmp_path / "good", 16, own)
    write(tmp_path / "bad", count, own, size)
    [message] = bars(tmp_path, kind)
    assert f"cannot be read or decoded, such as bad/0{own}" in message


def test_mostly_broken_links_bar_a_verdict(tmp_path):
    write(tmp_path, 4, ".jpg")
    for index in range(12):
        (tmp_path / f"annexed{index}.jpg").symlink_to("gone")
    assert bars(tmp_path) == ["12 of the 16 files are broken symlinks."]


@pytest.mark.parametrize(("open_count", "is_barred"), [(1, True), (9, False)])
def test_an_unreadable_folder_is_named(tmp_path, monkeypatch, open_count, is_barred):
    for name in ("closed", "lost+found", "#recycle", *map(str, range(open_count))):
        write(tmp_path / name, 2, ".jpg")
    scandir = os.scandir

    def as_a_user(path):  # root, who may run the tests, reads any folder
        if str(path).endswith(("/closed", "/lost+found", "/#recycle")):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_a_user)
    [gap] = gaps(listed(tmp_path).dataset)
    assert gap.message == f"1 folder under {tmp_path} cannot be read: closed (Permission denied)."
    assert (gap.bars_a_verdict, gap.finding().advisory) == (is_barred, False)


def test_masks_of_a_type_that_is_read_are_not_taken_for_samples(tmp_path):
    for name in ("images", "with_mask"):
        (tmp_path / name).mkdir()
        for index in range(8):
            Image.effect_noise((64, 64), 50).save(tmp_path / name / f"{index}.png")
    assert listed(tmp_path).dataset.file_count == 16  # a class, whose files are like the others
    write(tmp_path / "with_mask", 8, ".png")
    found = listed(tmp_path)
    assert (found.dataset.file_count, found.dataset.left_out.label_file_count) == (8, 8)
    assert all("/images/" in path for path in found.files.paths)


def test_a_listing_that_runs_out_of_time_has_seen_every_large_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_LISTING_BUDGET_S", 0)
    write(tmp_path / "masks", 300, ".png")
    write(tmp_path / "images", 300, ".tif", 10**6)
    assert not listed(tmp_path).dataset.fully_listed
    assert bars(tmp_path)


def test_a_folder_of_other_files_alone_names_their_type(tmp_path):
    write(tmp_path, 3, ".tif")
    with pytest.raises(InputError, match=r"holds no images, only 3 \.tif files"):
        listed(tmp_path)
