"""Files in anonymous memory, also on a Python that was built without them, as conda's is."""

import ctypes
import os
import tempfile

_MFD_CLOEXEC = 1


def memfd_create(name: str) -> int:
    if create := getattr(os, "memfd_create", None):
        return int(create(name))
    if create := getattr(ctypes.CDLL(None, use_errno=True), "memfd_create", None):
        if (descriptor := int(create(name.encode(), _MFD_CLOEXEC))) < 0:
            raise OSError(number := ctypes.get_errno(), os.strerror(number))
        return descriptor
    with tempfile.TemporaryFile(dir="/dev/shm") as file:  # glibc before 2.27
        return os.dup(file.fileno())
