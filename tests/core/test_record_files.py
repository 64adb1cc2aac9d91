import os

import pytest

from iopath_bench import InputError, load_record, save_record
from iopath_bench.core.record_files import encode_record, record_files
from tests.support.feeds import judged_feed, trial
from tests.support.records import record

SAVED = record("saturate", feed=judged_feed(trial("ceiling", 4000), trial("delivered", 1000)))


def test_a_record_comes_back_whole(tmp_path):
    save_record(SAVED, tmp_path / "run.json")
    assert load_record(tmp_path / "run.json") == SAVED


def test_a_name_that_is_no_utf_8_does_not_cost_the_record(tmp_path):
    save_record(record("storage", source=os.fsdecode(b"caf\xe9")), tmp_path / "run.json")
    assert load_record(tmp_path / "run.json").source == "caf?"


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (encode_record(SAVED)[:500], "cut off"),
        (encode_record(SAVED) * 2, "not JSON"),
        (b'{"format": 99}', "format 99"),
        (b'{"format": 1}', "damaged"),
        (b"[1, 2]", "not an iopath record"),
        (b"[" * 100_000, "not JSON"),
    ],
    ids=range(6),
)
def test_what_is_no_record_is_named(tmp_path, content, phrase):
    (tmp_path / "run.json").write_bytes(content)
    with pytest.raises(InputError, match=phrase):
        load_record(tmp_path / "run.json")


def nested_layers(depth):
    layers = '{"name": "a", "kind": "raid", "below": [' * depth + "]}" * depth
    volume = dict.fromkeys(("path", "mount_point", "filesystem", "source"), "x")
    volume |= {"options": [], "medium": "local", "layers": ["HERE"]}
    return encode_record(record("storage", volume=volume)).decode().replace('"HERE"', layers)


def nested_settings(depth):
    text = encode_record(record("storage", settings={"a": "HERE"})).decode()
    return text.replace('"HERE"', "[" * depth + "]" * depth)


@pytest.mark.parametrize("before", ["", "a line of a log\n"])
@pytest.mark.parametrize("depth", [100, 340, 5000])
@pytest.mark.parametrize("nested", [nested_layers, nested_settings])
def test_deep_nesting_is_the_files_fault(tmp_path, nested, depth, before):
    (tmp_path / "run.json").write_text(before + nested(depth))
    with pytest.raises(InputError, match=r"run\.json is nested"):
        load_record(tmp_path / "run.json")


def test_the_deepest_real_stack_of_block_devices_loads(tmp_path):
    (tmp_path / "run.json").write_text(nested_layers(20))
    assert len(list(load_record(tmp_path / "run.json").volume.walk())) == 20


def test_deeply_nested_folders_are_refused(tmp_path):
    tmp_path.joinpath(*"a" * 70).mkdir(parents=True)
    with pytest.raises(InputError, match="is nested"):
        record_files([tmp_path])


def test_a_failed_save_leaves_the_old_record(tmp_path, monkeypatch):
    def disk_is_full(_descriptor):
        raise OSError(28, "No space left on device")

    save_record(SAVED, tmp_path / "run.json")
    monkeypatch.setattr(os, "fsync", disk_is_full)
    with pytest.raises(OSError, match="No space"):
        save_record(record("storage"), tmp_path / "run.json")
    assert os.listdir(tmp_path) == ["run.json"]
    assert load_record(tmp_path / "run.json") == SAVED


def test_a_record_is_found_among_the_lines_of_a_log(tmp_path):
    log = b"  0 s  reading {links}\n```json\n" + encode_record(SAVED) + b"```\nSaved run.json\n"
    (tmp_path / "slurm.out").write_bytes(log)
    assert load_record(tmp_path / "slurm.out") == SAVED


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "run.json").touch(0o600)
    save_record(SAVED, tmp_path / "run.json")
    assert (tmp_path / "run.json").stat().st_mode & 0o777 == 0o600
