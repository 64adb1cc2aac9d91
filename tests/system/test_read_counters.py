from types import SimpleNamespace

import pytest

from iopath_bench.system.read_counters import count_reads
from iopath_bench.system.record.volume import Layer, Volume

MEMBER = Layer(name="nvme0n1", kind="drive", number="259:0")
ARRAY = Layer(name="md0", kind="raid", number="9:0", below=(MEMBER,))


@pytest.mark.parametrize(
    ("filesystem", "layers", "charged", "counted", "expected"),
    [
        ("xfs", (ARRAY,), 0, 1000, 1000),
        ("xfs", (ARRAY,), 1000, 0, 1000),
        # openzfs/zfs pull request 1872 charges in the read call, whether the ARC has it or not.
        ("zfs", (), 1000, 10, 10),
    ],
)
def test_each_real_read_counts_once(
    tmp_path, monkeypatch, filesystem, layers, charged, counted, expected
):
    def set_counters(charged, counted):
        monkeypatch.setattr("resource.getrusage", lambda _: SimpleNamespace(ru_inblock=charged))
        disks = dict.fromkeys(("md0", "nvme0n1"), SimpleNamespace(read_bytes=512 * counted))
        monkeypatch.setattr("psutil.disk_io_counters", lambda **_: disks)

    monkeypatch.setattr("iopath_bench.system.read_counters.SYSFS", tmp_path)
    (tmp_path / "block/md0").mkdir(parents=True)
    (tmp_path / "block/nvme0n1/device").mkdir(parents=True)
    where = {"path": "/", "mount_point": "/", "source": "", "options": [], "medium": "unknown"}
    set_counters(5, 5)
    fetched_bytes = count_reads(Volume(**where, filesystem=filesystem, layers=layers))
    set_counters(5 + charged, 5 + counted)
    assert fetched_bytes() == expected * 512
