"""On a DGX Spark, an allocation that is too large hangs the machine and raises nothing.

Sources: github.com/pytorch/pytorch/issues/174358; ggml-org/llama.cpp#17537, that CUDA calls this
GPU integrated; and vllm-project/vllm#35313, that MemAvailable is the figure to go by.
"""

import ctypes
from types import SimpleNamespace

import psutil
import pytest
import torch

from iopath_bench.bench.messages import RunCase
from iopath_bench.bench.record.models import MaxBatchCase
from iopath_bench.bench.worker import max_batch, session
from iopath_bench.bench.worker.engines import onnxruntime
from iopath_bench.core.profiles import load_profile
from iopath_bench.models import unified_memory
from iopath_bench.models.device import Device
from iopath_bench.models.tasks import Task, cross_entropy
from tests.support.channels import Inbox

TOTAL_BYTES, AVAILABLE_BYTES, SPARE_BYTES = 128_000_000, 50_000_000, 40_000_000


class Gpu(Device):
    """It computes on the CPU, and allocates as PyTorch's CUDA allocator says that it does."""

    name = "NVIDIA GB10"

    def __init__(self, is_integrated):
        super().__init__("cpu")
        self.is_cpu, self.kind, self._backend = False, "cuda", self
        self.is_integrated, self.total_memory = is_integrated, TOTAL_BYTES
        self.fraction, self.peak_bytes = 1, 0

    def allocate(self, size_bytes):
        if size_bytes > self.fraction * TOTAL_BYTES:
            raise torch.OutOfMemoryError("CUDA out of memory")
        self.peak_bytes = max(self.peak_bytes, size_bytes)

    def get_device_properties(self, _target):
        return self

    def set_per_process_memory_fraction(self, fraction, _target):
        self.fraction = fraction

    def peak_memory(self):
        return {"peak_memory_bytes": self.peak_bytes}

    def nothing(self, *_):
        pass

    use = synchronize = wait_for_previous_step = release_memory = nothing


@pytest.fixture(autouse=True)
def host(monkeypatch):
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: SimpleNamespace(available=AVAILABLE_BYTES)
    )
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)


@pytest.fixture
def search(monkeypatch):
    """Runs max-batch's own search, and gives the sizes that fitted and that were made."""

    def run(gpu, *, step_bytes, input_bytes=4):
        made = []

        def make_batch(size):
            made.append(size)
            return torch.ones(size, input_bytes // 4), torch.zeros(size, dtype=torch.uint8)

        task = Task(network=torch.nn.Identity(), make_batch=make_batch, criterion=cross_entropy)

        def train(batch):
            gpu.allocate(len(batch[0]) * step_bytes)

        train.optimizer = SimpleNamespace(zero_grad=bool)
        monkeypatch.setattr(session, "Device", lambda *_: gpu)
        monkeypatch.setattr(session, "build_task", lambda _: task)
        monkeypatch.setattr(max_batch, "TrainingStep", lambda *_: train)
        monkeypatch.setattr(max_batch, "gc", SimpleNamespace(collect=bool))
        settings = {"precision": "fp32", "mode": "standard", "batch_size": None, "input_size": 8}
        case = MaxBatchCase(model="resnet18", device="cuda", **settings)
        threads = torch.get_num_threads()
        job = RunCase(case=case, settings=load_profile().bench, threads=threads, clock_origin_s=0)
        case = max_batch.run(case, job, Inbox())
        return case, case.largest_batch, max(made)

    return run


@pytest.mark.parametrize(("is_integrated", "usable"), [(1, SPARE_BYTES), (0, TOTAL_BYTES)])
def test_a_gpu_that_shares_the_hosts_memory_is_held_to_what_is_spare(search, is_integrated, usable):
    case, largest, _ = search(gpu := Gpu(is_integrated), step_bytes=1_000_000)
    assert (largest * 1_000_000, gpu.peak_bytes, case.memory_bytes) == (usable, usable, usable)


def test_a_batch_that_would_fill_the_host_is_never_made(search):
    _, largest, largest_made = search(Gpu(1), step_bytes=1_000_000, input_bytes=999_996)
    assert (largest, largest_made) == (20, 20)


def test_ranks_share_what_is_spare(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert unified_memory.spare_bytes() == SPARE_BYTES / 4


@pytest.mark.parametrize(("is_integrated", "cap"), [(1, {"gpu_mem_limit": SPARE_BYTES}), (0, {})])
def test_onnx_runtime_has_the_same_cap(monkeypatch, is_integrated, cap):
    def attribute(answer, which, _device):
        answer._obj.value = {18: is_integrated}[which]  # CU_DEVICE_ATTRIBUTE_INTEGRATED

    libcuda = SimpleNamespace(cuInit=int, cuDeviceGet=lambda *_: 0, cuDeviceGetAttribute=attribute)
    monkeypatch.setattr(ctypes, "CDLL", lambda _: libcuda)
    assert onnxruntime._settings("CUDAExecutionProvider") == cap
