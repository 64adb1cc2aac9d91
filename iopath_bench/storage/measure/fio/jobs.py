"""The text of each fio job. Sizes are plain byte counts: to fio, `1MiB` means 1,000,000."""

from dataclasses import dataclass

from iopath_bench.storage.record import Pattern

DATA_FILE = "data"
LAYOUT_BYTES = 4 * 2**20
_MODES = {"sequential-read": "read", "random-read": "randread", "sequential-write": "write"}
_MIN_REPORT_INTERVAL_S = 0.5
_MAX_REPORTS = 30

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


@dataclass(frozen=True, kw_only=True)
class Method:
    """How requests can be made on this file system."""

    engine: str
    direct: bool

    @property
    def options(self) -> Options:
        return {"ioengine": self.engine, "direct": int(self.direct)}


@dataclass(frozen=True, kw_only=True)
class Shape:
    pattern: Pattern
    request_bytes: int
    threads: int
    depth: int


@dataclass(frozen=True, kw_only=True)
class FioJob:
    name: str
    options: Options
    planned_s: float = 0
    quiet_s: float = 0
    """How long it may rightly seem to move nothing, as during a final fsync."""

    @property
    def writes(self) -> bool:
        return self.options["rw"] == "write"

    @property
    def report_every_s(self) -> float:
        return max(_MIN_REPORT_INTERVAL_S, self.planned_s / _MAX_REPORTS)

    @property
    def text(self) -> str:
        lines = (f"{key}={value}" for key, value in (_EVERY_JOB | self.options).items())
        return "\n".join([f"[{self.name}]", *lines, ""])


def layout_job(file_bytes: int, most_s: float, *, direct: bool) -> FioJob:
    options: Options = {"filename": DATA_FILE, "rw": "write", "bs": LAYOUT_BYTES}
    options |= {"size": file_bytes, "runtime": _milliseconds(most_s), **_REAL_WRITES}
    options |= Method(engine="psync", direct=direct).options
    if not direct:  # or the final sync would take unbounded time
        options["fdatasync"] = 8
    return FioJob(name="layout", options=options)


def probe_job(method: Method) -> FioJob:
    options: Options = {"filename": DATA_FILE, "rw": "read", "bs": 4096, "size": 4096}
    return FioJob(name="probe", options=options | method.options)


def large_file_job(
    name: str, shape: Shape, method: Method, file_bytes: int, run_s: float | None
) -> FioJob:
    """With no `run_s`, it fills the queue once, and ends."""
    # Each thread has its own part of the file, or one would be served from another's read.
    part_bytes = file_bytes // shape.threads // shape.request_bytes * shape.request_bytes
    options: Options = {
        "filename": DATA_FILE,
        "rw": _MODES[shape.pattern],
        "bs": shape.request_bytes,
        "size": part_bytes,
        "offset_increment": part_bytes,
        "numjobs": shape.threads,
        "iodepth": shape.depth,
        **method.options,
        "invalidate": 1,
        "randrepeat": 0,
        **(_timed(run_s) if run_s else {"io_size": shape.depth * shape.request_bytes}),
    }
    if shape.pattern == "sequential-write":
        options |= _REAL_WRITES if method.direct else _REAL_WRITES | {"fdatasync": 16}
    return FioJob(name=name, options=options, planned_s=run_s or 0)


def small_files_layout_job(
    shape: Shape, files_each: int, method: Method, most_s: float | None
) -> FioJob:
    """Reported by thread, since each may get through a different number of its files in time."""
    # Pages that are still dirty cannot be dropped from the cache.
    durability: Options = {"direct": 1} if method.direct else {"fsync_on_close": 1}
    options = _small_files(shape, files_each) | {"rw": "write", **_REAL_WRITES, **durability}
    options |= {"create_on_open": 1, "end_fsync": 0, "group_reporting": 0}
    if most_s:
        options["runtime"] = _milliseconds(most_s)
    return FioJob(name="layout", options=options)


def small_files_job(name: str, shape: Shape, files_each: int, run_s: float) -> FioJob:
    """As a loader reads: through the page cache, from which each file is dropped as it opens."""
    options = _small_files(shape, files_each) | {"rw": "read", "invalidate": 1, **_timed(run_s)}
    return FioJob(name=name, options=options, planned_s=run_s)


def _small_files(shape: Shape, files_each: int) -> Options:
    return {
        "filename_format": "file.$jobnum.$filenum",
        "numjobs": shape.threads,
        "nrfiles": files_each,
        "filesize": shape.request_bytes,
        "bs": shape.request_bytes,
        "ioengine": "psync",
        "openfiles": 1,
        "file_service_type": "sequential",
        "create_serialize": 0,  # each thread looks up its own files, which can be slow
    }


def checkpoint_job(name: str, shape: Shape, file_bytes: int, planned_s: float) -> FioJob:
    """As `torch.save` and an fsync do: a new file for each writer, through the page cache."""
    requests_each = file_bytes // shape.threads // shape.request_bytes
    options: Options = {
        "filename_format": "checkpoint.$jobnum",
        "rw": "write",
        "bs": shape.request_bytes,
        "size": file_bytes // shape.threads,
        "numjobs": shape.threads,
        "ioengine": "psync",
        "create_on_open": 1,
        "runtime": _milliseconds(max(2 * planned_s, 2)),  # its size should end it first
        "fsync": max(1, requests_each - 1),  # fio times no sync that follows the last write
        **_REAL_WRITES,
    }
    return FioJob(name=name, options=options, planned_s=planned_s, quiet_s=2 * planned_s)


def _timed(run_s: float) -> Options:
    # No ramp_time: each thread would restart its clock at another moment, with requests in flight.
    # Under a cap, that put the rate out by a tenth or more.
    return {"time_based": 1, "runtime": _milliseconds(run_s)}


def _milliseconds(seconds: float) -> str:
    return f"{round(seconds * 1000)}ms"
