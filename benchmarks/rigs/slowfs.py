"""A FUSE pass-through with planted faults: python slowfs.py SOURCE MOUNT FAULTS.json

The faults are read again whenever that file changes, so a test can plant one mid-run.
"""

import errno
import json
import os
import sys
import threading
import time

import mfusepy

_STAT_FIELDS = ("st_mode", "st_nlink", "st_size", "st_uid", "st_gid")
_SPACE_FIELDS = ("f_bsize", "f_frsize", "f_blocks", "f_bfree", "f_bavail", "f_namemax")


class SlowFs(mfusepy.Operations):
    use_ns = True

    def __init__(self, source, faults_path):
        self.source, self.faults_path = source, faults_path
        self.known = (None, {})
        self.queue_lock, self.free_at = threading.Lock(), 0

    def fault(self, name):
        stamp = os.stat(self.faults_path).st_mtime_ns
        if stamp != self.known[0]:
            with open(self.faults_path) as file:
                self.known = (stamp, json.load(file))
        return self.known[1].get(name)

    def wait(self, name):
        while self.fault("hang"):
            time.sleep(0.05)
        if seconds := self.fault(name):
            time.sleep(seconds)

    def getattr(self, path, fh=None):
        self.wait("stat_s")
        status = os.lstat(self.source + path)
        return {field: getattr(status, field) for field in _STAT_FIELDS}

    def statfs(self, path):
        space = os.statvfs(self.source)
        return {field: getattr(space, field) for field in _SPACE_FIELDS}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self.source + path)]

    def open(self, path, flags):
        self.wait("open_s")
        if flags & os.O_DIRECT and self.fault("no_direct"):
            raise OSError(errno.EINVAL, "no direct I/O")
        return os.open(self.source + path, flags & ~os.O_DIRECT)

    def create(self, path, mode, flags=os.O_RDWR):
        return self.open(path, flags | os.O_CREAT)

    def read(self, path, size, offset, fh):
        self.wait("read_s")
        if self.fault("read_error"):
            raise OSError(errno.EIO, "planted")
        content = os.pread(fh, size, offset)
        if cap := self.fault("bytes_per_s"):
            self.queue_for(len(content) / cap)
        if cap := self.fault("iops"):
            self.queue_for(1 / cap)
        return content

    def queue_for(self, seconds):
        """A cap that all readers share, with 50 ms of credit for bursts, as a cloud volume's."""
        with self.queue_lock:
            self.free_at = done_at = max(self.free_at, time.monotonic() - 0.05) + seconds
        time.sleep(max(0, done_at - time.monotonic()))

    def write(self, path, data, offset, fh):
        self.wait("write_s")
        return os.pwrite(fh, data, offset)

    def fsync(self, path, datasync, fh):
        self.wait("fsync_s")
        return 0

    def release(self, path, fh):
        os.close(fh)
        return 0

    def truncate(self, path, length, fh=None):
        os.truncate(self.source + path, length)

    def mkdir(self, path, mode):
        os.mkdir(self.source + path, mode)

    def rmdir(self, path):
        os.rmdir(self.source + path)

    def unlink(self, path):
        os.unlink(self.source + path)

    def rename(self, old, new):
        os.rename(self.source + old, self.source + new)


if __name__ == "__main__":
    source, mount, faults = sys.argv[1:]
    options = {"foreground": True, "attr_timeout": 60, "entry_timeout": 60, "max_threads": 128}
    mfusepy.FUSE(SlowFs(source, faults), mount, **options)
