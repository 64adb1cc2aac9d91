import os

import pytest

from iopath_bench.data.messages import ListFiles
from iopath_bench.data.worker import listing, walking
from tests.support.channels import Inbox
from tests.support.images import write_untidy_folder


def list_folder(folder):
    inbox = Inbox()
    listing.list_files(ListFiles(folder=str(folder), kind="images", seed=0), inbox)
    return inbox.events[0]


def touch_images(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        (folder / f"{index}.jpg").write_bytes(b"x" * 10)


def test_an_untidy_folder_gives_its_images_and_counts_the_rest(tmp_path):
    os.mkfifo(write_untidy_folder(tmp_path) / "pipe.jpg")
    dataset = list_folder(tmp_path).dataset
    assert (dataset.file_count, dataset.ignored_count, dataset.class_count) == (13, 6, 3)


def test_the_class_is_the_top_folder_and_a_flat_folder_is_one_class(tmp_path):
    for name in ("cat/young", "cat/old", "dog"):
        touch_images(tmp_path / name, 2)
    files = list_folder(tmp_path).files
    labels = {
        ("/cat/" in path, label) for path, label in zip(files.paths, files.labels, strict=True)
    }
    assert labels in ({(True, 0), (False, 1)}, {(True, 1), (False, 0)})
    assert set(list_folder(tmp_path / "dog").files.labels) == {0}


def test_a_large_folder_is_counted_whole_and_sampled_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(walking, "_MAX_KEPT", 200)
    touch_images(tmp_path / "a", 500)
    touch_images(tmp_path / "b", 500)
    listed = list_folder(tmp_path)
    assert (listed.dataset.file_count, len(listed.files.paths)) == (1000, 200)
    assert sum(listed.files.labels) == pytest.approx(100, abs=25)


def test_a_listing_that_runs_out_of_time_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_LISTING_BUDGET_S", 0)
    touch_images(tmp_path, 600)
    dataset = list_folder(tmp_path).dataset
    assert (dataset.file_count, dataset.fully_listed) == (256, False)
