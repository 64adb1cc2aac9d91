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
        for device in ("dev/block/9:0", "dev/block/259:0", "block/md0", "block/nvme0n1"):
            (tmp_path / device).mkdir(parents=True, exist_ok=True)
            (tmp_path / device / "stat").write_text(f"  7 0 {counted} 3 0 0 0 0 0 0 0\n")

    (tmp_path / "block/nvme0n1/device").mkdir(parents=True)
    where = {"path": "/", "mount_point": "/", "source": "", "options": [], "medium": "unknown"}
    set_counters(5, 5)
    fetched_bytes = count_reads(Volume(**where, filesystem=filesystem, layers=layers), tmp_path)
    set_counters(5 + charged, 5 + counted)
    assert fetched_bytes() == expected * 512
