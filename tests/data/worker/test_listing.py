import os

import pytest

from benchmarks.rigs.images import write_untidy_folder
from iopath_bench.core.errors import InputError
from iopath_bench.data.messages import GenerateFiles, ListFiles, SizeFiles
from iopath_bench.data.sources import local
from iopath_bench.data.worker import generating, listing, sizing, walking
from tests.support.channels import Inbox


@pytest.fixture(autouse=True)
def synced(monkeypatch):
    monkeypatch.setattr(local, "sync", (paths := []).append)
    return paths


def list_folder(folder, kind="images", **options):
    inbox = Inbox()
    listing.list_files(ListFiles(folder=str(folder), kind=kind, seed=0, **options), inbox)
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


def test_only_new_files_are_written_back(tmp_path, monkeypatch, synced):
    touch_images(tmp_path, 3)
    assert list_folder(tmp_path).files.paths == synced
    monkeypatch.setattr(local, "_DIRTY_FOR_S", -60)
    list_folder(tmp_path)
    assert len(synced) == 3


@pytest.mark.parametrize(
    ("content", "said"), [(b"", "none of the files can be read"), (b"x", "can be decoded")]
)
def test_a_folder_with_no_good_file_is_refused(tmp_path, content, said):
    (tmp_path / "0.jpg").write_bytes(content)
    with pytest.raises(InputError, match=said):
        list_folder(tmp_path, spot_checks=True)


@pytest.mark.parametrize(
    ("location", "said"),
    [("/no/such", "cannot read /no/such: No such file"), ("toy://x", "cannot read toy URLs")],
)
def test_a_location_that_cannot_be_listed_is_refused(location, said):
    with pytest.raises(InputError, match=said):
        list_folder(location)


@pytest.mark.parametrize(
    ("kind", "format", "pattern", "file_bytes"),
    [("tokens", "tokens", "stream", 2**23), ("volumes", "npy", None, 78_643_328)],
)
def test_a_generated_set_is_sound(tmp_path, kind, format, pattern, file_bytes):
    places = {"folder": str(tmp_path / "set"), "draft_folder": str(tmp_path / "draft")}
    generating.generate_files(GenerateFiles(**places, kind=kind, count=1, processes=1), Inbox())
    listed = list_folder(tmp_path / "set", kind, spot_checks=True)
    assert (listed.dataset.format, listed.read_pattern) == (format, pattern)
    assert (listed.dataset.mean_file_bytes, listed.dataset.unreadable_fraction) == (file_bytes, 0)


@pytest.mark.parametrize(("name", "sizes"), [(".", (2, 10, 30)), ("b", (1, 30, 30))])
def test_sizes_are_of_any_files_but_empty_ones(tmp_path, name, sizes):
    for file, size in {"a.h5": 10, "b": 30, "c.jpg": 0}.items():
        (tmp_path / file).write_bytes(bytes(size))
    sizing.size_files(SizeFiles(path=str(tmp_path / name)), inbox := Inbox())
    found = inbox.events[0].sizes
    assert (found.sampled_count, found.p10_bytes, found.p90_bytes) == sizes
