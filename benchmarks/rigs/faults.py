"""Real faults with a known answer, on devices, mounts and cgroups that are made for one test."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import SkipTest

from benchmarks.rigs.running import wait_until
from iopath_bench.system.cgroups import Cgroups

_V1_IO_FILES = {
    "rbps": "blkio.throttle.read_bps_device",
    "riops": "blkio.throttle.read_iops_device",
    "wbps": "blkio.throttle.write_bps_device",
}


def _run_or_skip(*command):
    try:
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    except OSError as error:
        raise SkipTest(f"{command[0]}: {error.strerror}") from error
    if done.returncode:
        raise SkipTest(f"{command[0]} is not allowed here: {done.stderr.strip()}")
    return done.stdout.strip()


@contextmanager
def loop_disk(folder, size_bytes=600_000_000):
    """An ext4 file system on a loop device."""
    image, mount = folder / "disk.img", folder / "disk"
    mount.mkdir()
    with image.open("wb") as file:
        file.truncate(size_bytes)
    with ExitStack() as stack:
        stack.callback(image.unlink)
        device = _run_or_skip("losetup", "--find", "--show", "--direct-io=on", image)
        stack.callback(subprocess.run, ["losetup", "--detach", device])
        _run_or_skip("mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0", device)
        _run_or_skip("mount", "-o", "noatime", device, mount)
        stack.callback(subprocess.run, ["umount", "--lazy", mount])
        name = Path(device).name
        number = Path("/sys/block", name, "dev").read_text().strip()
        yield SimpleNamespace(path=mount, name=name, number=number)


@contextmanager
def child_cgroup(controller, v1_files, v2_files):
    """Yields a command prefix that puts its program, and nothing else, into the new cgroup."""
    own = Cgroups().folders(controller)
    if not own:
        raise SkipTest(f"there is no {controller} controller")
    folder = own[0] / f"iopath-lab-{os.urandom(4).hex()}"
    try:
        try:
            folder.mkdir()
            files = v2_files if (folder / "cgroup.controllers").exists() else v1_files
            for name, value in files.items():
                (folder / name).write_text(str(value))
        except OSError as error:
            raise SkipTest(f"cannot limit {controller} here: {error.strerror}") from error
        yield ["sh", "-c", 'echo $$ >"$0" && exec "$@"', str(folder / "cgroup.procs")]
    finally:
        with suppress(OSError):
            wait_until(lambda: not (folder / "cgroup.procs").read_text())
            folder.rmdir()


def io_cap(disk, **caps):
    """Takes `rbps`, `riops` and `wbps`."""
    v1_files = {_V1_IO_FILES[key]: f"{disk.number} {cap}" for key, cap in caps.items()}
    line = " ".join([disk.number, *(f"{key}={cap}" for key, cap in caps.items())])
    return child_cgroup("blkio", v1_files, {"io.max": line})


def cpu_quota(cores):
    quota = round(cores * 100_000)
    return child_cgroup("cpu", {"cpu.cfs_quota_us": quota}, {"cpu.max": f"{quota} 100000"})


def memory_limit(limit_bytes):
    files = {"memory.limit_in_bytes": limit_bytes}, {"memory.max": limit_bytes}
    return child_cgroup("memory", *files)


@contextmanager
def slow_mount(folder, source=None, **faults):
    """Faults: delays such as `open_s`; the caps `bytes_per_s` and `iops`; `hang`; `read_error`."""
    mount, faults_path = folder / "mount", folder / "faults.json"
    mount.mkdir()
    if source is None:
        (source := folder / "behind").mkdir()

    def plant(**faults):
        (folder / "faults.draft").write_text(json.dumps(faults))
        os.replace(folder / "faults.draft", faults_path)

    plant()
    script = Path(__file__).with_name("slowfs.py")
    server = subprocess.Popen(
        [sys.executable, script, source, mount, faults_path], stderr=subprocess.DEVNULL
    )
    try:
        wait_until(lambda: os.path.ismount(mount) or server.poll() is not None)
        if server.poll() is not None:
            raise SkipTest("FUSE cannot be mounted here")
        plant(**faults)
        yield SimpleNamespace(path=mount, source=source, plant=plant)
    finally:
        server.kill()
        server.wait()
        subprocess.run(["umount", "--lazy", mount], capture_output=True)
