import pytest

from iopath_bench.core.profiles import load_profile
from iopath_bench.data.record import FileSizes
from iopath_bench.pcie.record import DeviceLink
from iopath_bench.storage.judge.caches import (
    blind_spot_findings,
    cache_findings,
    with_memory_marked,
)
from iopath_bench.storage.judge.estimates import estimate, has_levelled_off, sweep_of
from iopath_bench.storage.judge.limits import limit_findings
from iopath_bench.storage.judge.results import after_fading, is_fading, result_findings
from iopath_bench.storage.record import StorageResult
from iopath_bench.storage.workloads import storage_workloads
from iopath_bench.system.record.pci import Link
from iopath_bench.system.record.volume import IoLimit, Layer, Volume

SETTINGS = load_profile().storage
ADDRESS = "0000:01:00.0"


def reads(pattern, bytes_per_s, request_bytes=2**20, **fields):
    return StorageResult(
        name=pattern,
        complete=True,
        pattern=pattern,
        read_bytes_per_s=bytes_per_s,
        read_iops=bytes_per_s / request_bytes,
        request_bytes=request_bytes,
        **fields,
    )


def volume(**fields):
    drive = Layer(name="nvme0n1", kind="drive", pci_address=ADDRESS)
    where = {"path": "/", "mount_point": "/", "filesystem": "xfs", "source": "", "options": []}
    return Volume(**where | {"medium": "local", "layers": (drive,)} | fields)


def fed(*results):
    estimates = estimate(list(results), storage_workloads(), 10**11)
    return {(one.workload, one.accelerator): one.count for one in estimates.accelerators_fed}


def test_bandwidth_feeds_what_mlperf_says_each_accelerator_needs():
    counts = fed(reads("sequential-read", 10e9), reads("small-files", 10e9, 110_592))
    needs = {"resnet50": 205e6, "unet3d": 3177e6, "cosmoflow": 808e6}
    for name, bytes_per_s in needs.items():
        assert counts[f"mlperf-{name}", "h100"] == pytest.approx(10e9 / bytes_per_s, rel=0.005)
    assert counts["mlperf-retinanet", "b200"] == pytest.approx(10e9 / 163e6, rel=0.005)


def test_slow_small_files_starve_only_the_workloads_that_have_them():
    counts = fed(reads("sequential-read", 10e9), reads("small-files", 1000 * 110_592, 110_592))
    assert counts["resnet50", "a100"] == pytest.approx(1000 / 2470)
    assert counts["mlperf-resnet50", "h100"] > 45


def test_a_disk_that_seeks_is_held_to_its_random_reads():
    results = reads("sequential-read", 2e8), reads("small-files", 2e8, 110_592)
    counts = fed(*results, reads("random-read", 247 * 4096, 4096))
    assert counts["resnet50", "a100"] == pytest.approx(0.1)


def test_nothing_is_estimated_from_what_was_not_measured():
    assert {name for name, _ in fed(reads("sequential-read", 1e9))} == {
        "unet3d",
        "mlperf-resnet50",
        "mlperf-unet3d",
    }
    times = estimate([reads("sequential-read", 1e9)], {}, 10**11).checkpoint
    assert (times.load_s, times.save_s) == (100, None)


@pytest.mark.parametrize(
    ("bytes_per_s", "status", "expected"),
    [
        (2.0e9, "pass", []),
        (3.4e9, "pass", [("storage.link-limited", "pass")]),
        (3.4e9, "warn", [("storage.link-limited", "warn")]),
        (6.0e9, "pass", [("storage.beyond-link", "warn")]),
    ],
)
def test_the_speed_is_set_beside_the_link(bytes_per_s, status, expected):
    places = {"address": ADDRESS, "judged_at": ADDRESS, "limited_by": ADDRESS}
    link = DeviceLink(
        **places,
        name="",
        kind="nvme",
        essential=True,
        verdict="ok",
        status=status,
        current=Link(8, 4),
    )
    results = [reads("sequential-read", bytes_per_s)]
    found = list(limit_findings(results, volume(link_bytes_per_s=3.94e9), [link]))
    assert [(finding.id, finding.status) for finding in found] == expected
    assert all("this Gen3 x4 slot" in finding.message for finding in found)


@pytest.mark.parametrize(("bytes_per_s", "status"), [(19e6, "warn"), (9e6, "pass")])
def test_a_cgroups_cap_warns_where_it_is_what_was_measured(bytes_per_s, status):
    place = volume(io_limits=(IoLimit(device="loop0", read_bytes_per_s=20e6),))
    [found] = limit_findings([reads("sequential-read", bytes_per_s)], place, [])
    assert (found.id, found.subject, found.status) == ("storage.cgroup-limit", "loop0", status)


@pytest.mark.parametrize(("share", "expected"), [(1.0, []), (0.2, ["storage.cached"])])
def test_reads_that_the_drive_did_not_serve_are_flagged(share, expected):
    results = [reads("sequential-read", 1e9, storage_read_fraction=share)]
    assert [finding.id for finding in cache_findings(results, volume())] == expected


ZFS = {"filesystem": "zfs", "medium": "unknown", "layers": ()}
NFS = {"filesystem": "nfs", "medium": "network", "layers": ()}


@pytest.mark.parametrize(
    ("where", "how", "is_memory"),
    [
        ({}, {"storage_read_fraction": 1}, False),
        ({}, {"storage_read_fraction": 0.2}, True),
        ({}, {"storage_read_fraction": 1, "direct": False}, False),
        ({"medium": "memory"}, {}, True),
        ({"layers": (Layer(name="loop0", kind="loop", is_cached=True),)}, {}, True),
        ({"link_bytes_per_s": 6e8}, {"storage_read_fraction": 1}, True),
        (NFS, {"storage_read_fraction": 0, "direct": True}, False),
        (NFS, {"storage_read_fraction": 0, "direct": False}, True),
        # OpenZFS takes O_DIRECT and still reads from the ARC until its "Direct IO Support"
        # (openzfs/zfs pull request 10018), and only new versions of zpl_fadvise, in
        # module/os/linux/zfs/zpl_file.c, evict on POSIX_FADV_DONTNEED. So the counters decide.
        (ZFS, {"storage_read_fraction": 0.01, "direct": True}, True),
        (ZFS, {"storage_read_fraction": 1, "direct": True}, False),
    ],
)
def test_no_estimate_rests_on_memory(where, how, is_memory):
    scattered = reads("random-read", 1e8, 4096, storage_read_fraction=1)
    place = volume(**where)
    results = with_memory_marked([reads("sequential-read", 1e9, **how), scattered], place)
    assert [result.from_memory for result in results] == [is_memory] * 2
    assert bool(fed(*results)) != is_memory
    assert estimate(results, {}, 10**11).checkpoint.load_s == (None if is_memory else 100)
    found = [*cache_findings(results, place), *limit_findings(results, place, [])]
    assert any("No estimate" in finding.message for finding in found) == is_memory


def on_drive(transport, model, link_bytes_per_s=7.9e9):
    drive = Layer(name="disk", kind="drive", transport=transport, detail=model)
    return volume(layers=(drive,), link_bytes_per_s=link_bytes_per_s)


@pytest.mark.parametrize(
    ("place", "file_bytes", "run_s", "expected"),
    [
        (on_drive("nvme", "KIOXIA KCD8"), 2**33, 3, []),
        (on_drive("nvme", "KIOXIA KCD8"), 2**26, 3, ["small-test-file"]),
        (
            on_drive("nvme", "Amazon Elastic Block Store"),
            2**33,
            3,
            ["unseen-cache", "unseen-burst"],
        ),
        (on_drive("virtio", None, None), 2**33, 3, ["unseen-cache", "unseen-burst"]),
        (volume(**NFS), 2**33, 3600, ["unseen-cache"]),
    ],
)
def test_the_report_says_what_cannot_be_known(place, file_bytes, run_s, expected):
    results = [reads("sequential-read", 1e9, file_bytes=file_bytes, runtime_s=run_s)]
    found = list(blind_spot_findings(results, place))
    assert [finding.id.removeprefix("storage.") for finding in found] == expected
    assert all(finding.fix for finding in found)  # a passing finding is shown only with one


@pytest.mark.parametrize(("later", "burst"), [(3, 9), (8, None)])
def test_a_fall_counts_as_a_burst_only_if_it_lasts(later, burst):
    first = reads("random-read", 6, samples_bytes_per_s=[9, 9, 9, 3, 3, 3], variation_fraction=0.5)
    result = after_fading(first, reads("random-read", later))
    assert is_fading(first)
    assert (result.read_bytes_per_s, result.burst_bytes_per_s) == (later, burst)


@pytest.mark.parametrize(
    ("samples", "variation", "expected"),
    [([9] * 9, 0, None), ([9] * 5 + [3] * 4, 0.5, "fading"), ([9, 3] * 6, 0.5, "unsteady")],
)
def test_a_rate_that_fades_is_told_from_one_that_swings(samples, variation, expected):
    result = reads("random-read", 1, samples_bytes_per_s=samples, variation_fraction=variation)
    *found, _ = result_findings([result], SETTINGS)
    assert [finding.id for finding in found] == [f"storage.{expected}"] * bool(expected)


@pytest.mark.parametrize(
    ("rates", "levelled", "enough"),
    [([1, 2, 4, 8], False, None), ([1, 2, 4, 4.1, 4.2], True, 4), ([4, 4.1, 8], False, None)],
)
def test_the_sweep_finds_where_more_readers_stop_helping(rates, levelled, enough):
    results = [reads("small-files", rate, threads=2**step) for step, rate in enumerate(rates)]
    sizes = FileSizes(path="", sampled_count=1, mean_bytes=1, p10_bytes=1, p90_bytes=1)
    assert has_levelled_off(results) == levelled
    assert sweep_of(sizes, results).enough_readers == enough
