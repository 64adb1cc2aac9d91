import gzip
import random

import pytest

from iopath_bench.core.errors import InputError
from iopath_bench.core.textfile import read_text

TEXT = "first line, 5 µs\nsecond line\n"
WINDOWS = TEXT.replace("\n", "\r\n")


def read(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    return read_text(tmp_path / "file", limit_bytes=10_000)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_way_of_saving_gives_the_same_text(tmp_path, encoding, pack):
    assert read(tmp_path, pack(WINDOWS.encode(encoding))) == TEXT


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b" \n", "empty"),
        (random.Random(0).randbytes(5000), "binary"),
        (gzip.compress(TEXT.encode())[:-10], "cut-off"),
        (b"x" * 10_001, "10 kB, the limit"),
        (gzip.compress(b"x" * 10**6), "10 kB, the limit"),
    ],
    ids=range(5),
)
def test_what_is_no_text_is_named(tmp_path, content, phrase):
    with pytest.raises(InputError, match=phrase):
        read(tmp_path, content)


@pytest.mark.parametrize("text", ["err= 0…: pid│=402\n", "the page█cache\n", "\x1b[0mfé\n"])
def test_valid_utf_8_is_never_taken_for_something_else(tmp_path, text):
    assert read(tmp_path, text.encode()) == text


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_stray_windows_byte_costs_nothing(tmp_path, mark):
    assert read(tmp_path, mark + b'{"name": "Intel\xae SSD"}\r\n') == '{"name": "Intel® SSD"}\n'
