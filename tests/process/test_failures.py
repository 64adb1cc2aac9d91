import pytest

from iopath_bench.core.errors import InputError
from iopath_bench.process.failures import explain


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (RuntimeError("CUDA out of memory. Tried to allocate 6.12 GiB."), "the GPU ran out"),
        (RuntimeError("OOM when allocating tensor on /device:GPU:0"), "the GPU ran out"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), "the machine ran out"),
        (MemoryError(), "the machine ran out"),
        (RuntimeError("worker (pid 7) is killed by signal: Bus error."), "/dev/shm"),
        (RuntimeError("unable to write to file </torch_18692_19545>: No space left"), "/dev/shm"),
        (RuntimeError("out of resource: shared memory, Required: 232448"), "Required: 232448"),
        (ImportError("/opt/envs/torch_2/lib/libcudnn.so is missing"), "libcudnn.so is missing"),
        (OSError(24, "Too many open files"), "file descriptors"),
        (ValueError("many lines\nthe last says why"), "ValueError: the last says why"),
    ],
)
def test_a_frameworks_error_becomes_a_cause_and_a_remedy(error, cause):
    failed = explain(error)
    assert cause in failed.message
    assert failed.hint


def test_an_error_from_a_dataloaders_worker_loses_its_traceback():
    text = "Caught InputError in DataLoader worker process 0.\nOriginal Traceback (most recent "
    text += "call last):\n  File x\niopath_bench.core.errors.InputError: cannot read a.npy: gone.\n"
    assert explain(InputError(text)).message == "cannot read a.npy: gone."


def test_the_cause_is_found_behind_a_wrapping_error():
    error = RuntimeError("DataLoader worker (pid(s) 7) exited unexpectedly")
    error.__cause__ = RuntimeError("DataLoader worker (pid 7) is killed by signal: Killed.")
    assert "lack of memory" in explain(error).message
