"""A format and a source each take one new module, in a copy of the package."""

import shutil

from benchmarks.rigs.running import PROJECT, QUICK
from iopath_bench.data.formats.images import make_jpeg

FORMAT = '''
"""Albums: a byte for the number of images, and then each after its length."""

import io

from iopath_bench.data.formats import Format, Layout


def _read(file, _size):
    for _ in range(file.read(1)[0]):
        yield io.BytesIO(file.read(int.from_bytes(file.read(4))))


FORMAT = Format(
    suffixes=(".album",),
    describe=lambda file: Layout(sample_count=file.read(1)[0]),
    readers={"images": _read},
    shard_pattern="stream",
)
'''
SOURCE = '''
"""A store whose objects are named by URLs, and have no file descriptor."""

import io
from pathlib import Path

from iopath_bench.data.sources import Entry, Source


def _behind(url):
    return Path("store", url.removeprefix("toy://"))


SOURCE = Source(
    schemes=("toy",),
    list=lambda url: [Entry(f"{url}/{path.name}", "file") for path in _behind(url).iterdir()],
    size=lambda url: _behind(url).stat().st_size,
    open=lambda url: io.BytesIO(_behind(url).read_bytes()),
    evict=lambda _file: Path("evicted").touch(),
)
'''


def test_saturate_reaches_a_verdict_on_a_new_format_from_a_new_source(iopath, tmp_path):
    for part in ("iopath_bench", "profiles"):  # Python looks in the working folder first
        shutil.copytree(PROJECT / part, tmp_path / part)
    (tmp_path / "iopath_bench/data/formats/album.py").write_text(FORMAT)
    (tmp_path / "iopath_bench/data/sources/toy.py").write_text(SOURCE)
    album = b"\4" + b"".join(len(jpeg).to_bytes(4) + jpeg for jpeg in map(make_jpeg, range(4)))
    (bucket := tmp_path / "store/bucket").mkdir(parents=True)
    for index in range(3):
        (bucket / f"{index}.album").write_bytes(album)
    (bucket / "logo.jpg").write_bytes(make_jpeg(0))

    flags = ("--data", "toy://bucket", "--emulate", 100_000, "--workers", 1, "--profile", QUICK)
    outcome = iopath("saturate", "--model", "resnet50", *flags, "--json")

    feed = outcome.record["feed"]
    dataset = feed["dataset"]
    assert (outcome.code, outcome.record["status"]) == (1, "fail")
    assert feed["starved_fraction"] > 0.5
    assert (dataset["path"], dataset["format"], dataset["file_count"]) == (
        "toy://bucket",
        "album",
        3,
    )
    assert dataset["fixed_sample_bytes"] == len(album) // 4
    assert [files["suffix"] for files in dataset["left_out"]["other_files"]] == [".jpg"]
    assert {stage["name"] for stage in feed["stages"] if stage["samples_per_s"]} == {
        "storage",
        "decode",
    }
    assert set(feed["sample_cpu_s"]) == {"stock", "uint8"}  # the loaders that can stream shards
    assert (feed["cache"], (tmp_path / "evicted").exists()) == ("cold", True)
