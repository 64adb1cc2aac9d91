"""The text of each fio job. Sizes are plain byte counts: to fio, `1MiB` means 1,000,000."""

from typing import NamedTuple

from iopath_bench.storage.settings import FioJobSettings

DATA_FILE = "data"
LAYOUT_BYTES = 4 * 2**20
_MODES = {"sequential-read": "read", "random-read": "randread", "sequential-write": "write"}

Options = dict[str, str | int]
_EVERY_JOB: Options = {
    "thread": 1,  # threads die with fio; forked jobs would each leave its process group
    "group_reporting": 1,
    "lat_percentiles": 1,
    "percentile_list": "50:99:99.9",
    # Calibrating the CPU's own clock, and finding the disks, would add 0.2 s to every start.
    "clocksource": "clock_gettime",
    "disk_util": 0,
}
# Every block is really written, with fresh random bytes: holes and zeros read unnaturally fast.
_REAL_WRITES: Options = {"fallocate": "none", "refill_buffers": 1, "randrepeat": 0, "end_fsync": 1}


class FioJob(NamedTuple):
    name: str
    options: Options
    planned_s: float = 0
    quiet_s: float = 0
    """How long it may rightly seem to move nothing, as during a final fsync."""

    @property
    def text(self) -> str:
        lines = (f"{key}={value}" for key, value in (_EVERY_JOB | self.options).items())
        return "\n".join([f"[{self.name}]", *lines, ""])


def layout_job(file_bytes: int, max_s: float, *, direct: bool) -> FioJob:
    options: Options = {"filename": DATA_FILE, "rw": "write", "bs": LAYOUT_BYTES}
    options |= {"size": file_bytes, "runtime": _milliseconds(max_s), **_REAL_WRITES}
    options |= {"ioengine": "psync", "direct": int(direct)}
    # Through the page cache, the final sync would otherwise take unbounded time.
    return FioJob("layout", options if direct else options | {"fdatasync": 8})


def probe_job(engine: str) -> FioJob:
    options: Options = {"filename": DATA_FILE, "rw": "read", "bs": 4096, "size": 4096}
    return FioJob("probe", options | {"ioengine": engine, "direct": 1})


def large_file_job(
    name: str, job: FioJobSettings, file_bytes: int, run_s: float, engine: str, direct: bool
) -> FioJob:
    """With a `run_s` of 0, it fills the queue once, and ends."""
    # Each thread has its own part of the file, or one would be served from another's read.
    part_bytes = file_bytes // job.threads // job.request_bytes * job.request_bytes
    options: Options = {
        "filename": DATA_FILE,
        "rw": _MODES[job.pattern],
        "bs": job.request_bytes,
        "size": part_bytes,
        "offset_increment": part_bytes,
        "numjobs": job.threads,
        "iodepth": job.depth,
        "ioengine": engine,
        "direct": int(direct),
        "invalidate": 1,
        "randrepeat": 0,
        **(_timed(run_s) if run_s else {"io_size": job.depth * job.request_bytes}),
    }
    if job.pattern == "sequential-write":
        options |= _REAL_WRITES if direct else _REAL_WRITES | {"fdatasync": 16}
    return FioJob(name, options, run_s)


def small_files_layout_job(
    job: FioJobSettings, files_each: int, direct: bool, max_s: float = 0
) -> FioJob:
    """Reported by thread, since each may get through a different number of its files in time."""
    # Pages that are still dirty cannot be dropped from the cache.
    durability: Options = {"direct": 1} if direct else {"fsync_on_close": 1}
    options = _small_files(job, files_each) | {"rw": "write", **_REAL_WRITES, **durability}
    options |= {"create_on_open": 1, "end_fsync": 0, "group_reporting": 0}
    return FioJob("layout", options | {"runtime": _milliseconds(max_s)} if max_s else options)


def small_files_job(name: str, job: FioJobSettings, files_each: int, run_s: float) -> FioJob:
    """As a loader reads: through the page cache, from which each file is dropped as it opens."""
    options = _small_files(job, files_each) | {"rw": "read", "invalidate": 1, **_timed(run_s)}
    return FioJob(name, options, run_s)


def _small_files(job: FioJobSettings, files_each: int) -> Options:
    return {
        "filename_format": "file.$jobnum.$filenum",
        "numjobs": job.threads,
        "nrfiles": files_each,
        "filesize": job.request_bytes,
        "bs": job.request_bytes,
        "ioengine": "psync",
        "openfiles": 1,
        "file_service_type": "sequential",
        "create_serialize": 0,  # each thread looks up its own files, which can be slow
    }


def checkpoint_job(name: str, job: FioJobSettings, requests_each: int, planned_s: float) -> FioJob:
    """As `torch.save` and an fsync do: a new file for each writer, through the page cache."""
    options: Options = {
        "filename_format": "checkpoint.$jobnum",
        "rw": "write",
        "bs": job.request_bytes,
        "size": requests_each * job.request_bytes,
        "numjobs": job.threads,
        "ioengine": "psync",
        "create_on_open": 1,
        "runtime": _milliseconds(max(2 * planned_s, 2)),  # its size should end it first
        "fsync": requests_each - 1,  # fio times no sync that follows the last write
        **_REAL_WRITES,
    }
    return FioJob(name, options, planned_s, quiet_s=2 * planned_s)


def _timed(run_s: float) -> Options:
    # No ramp_time: each thread would restart its clock at another moment, with requests in flight.
    # Under a cap, that put the rate out by a tenth or more.
    return {"time_based": 1, "runtime": _milliseconds(run_s)}


def _milliseconds(seconds: float) -> str:
    return f"{round(seconds * 1000)}ms"
