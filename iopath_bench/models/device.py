"""The one way to a device: PyTorch's accelerator interface, whoever made the card."""

import os
import resource
from contextlib import suppress
from importlib import import_module
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from iopath_bench.core.errors import UnsupportedError
from iopath_bench.models.record import Precision
from iopath_bench.models.unified_memory import spare_bytes

DTYPES: dict[Precision, torch.dtype] = {
    "fp32": torch.float32,
    "tf32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
}
_FIRST_WITH_TF32 = 8
_SC_LEVEL3_CACHE_SIZE = 194  # glibc's, which Python has no name for


def find_accelerator() -> str | None:
    with suppress(ImportError):
        import_module("torch_musa")  # older releases do not load themselves with torch
    found = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return found.type if found else None


class Device:
    def __init__(self, kind: str, index: int = 0) -> None:
        self.is_cpu = kind == "cpu"
        if not self.is_cpu:
            find_accelerator()
            torch.accelerator.set_device_index(index)
        self.kind = kind
        self.target = torch.device("cpu") if self.is_cpu else torch.device(kind, index)
        self._backend: Any = torch.get_device_module(kind)
        self._previous_step: Any = None
        self.is_strict_fp32 = False
        self.cap_bytes: int | None = None

    @property
    def name(self) -> str | None:
        return None if self.is_cpu else str(self._backend.get_device_name())

    @property
    def _properties(self) -> Any:
        return self._backend.get_device_properties(self.target)

    @property
    def memory_bytes(self) -> int | None:
        return None if self.is_cpu else self.cap_bytes or self._properties.total_memory

    @property
    def cache_bytes(self) -> int:
        """Of its last level. 0 where it does not say."""
        if self.is_cpu:
            with suppress(ValueError, OSError):
                return max(0, os.sysconf(_SC_LEVEL3_CACHE_SIZE))
            return 0
        return int(getattr(self._properties, "L2_cache_size", 0))

    @property
    def mixed_precision(self) -> Precision:
        return "bf16" if self.supports("bf16") else "fp16"

    def supports(self, precision: Precision) -> bool:
        if precision == "tf32":
            is_nvidia = self.kind == "cuda" and torch.version.hip is None
            return is_nvidia and self._backend.get_device_capability()[0] >= _FIRST_WITH_TF32
        if precision == "fp16" and self.is_cpu:  # emulated, one step could take an hour
            return bool(getattr(torch.ops.mkldnn, "_is_mkldnn_fp16_supported", bool)())
        if precision == "bf16" and self.kind == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return precision != "bf16" or getattr(self._backend, "is_bf16_supported", lambda: True)()

    def use(self, precision: Precision) -> None:
        """By default cuDNN would compute fp32 convolutions in tf32."""
        if not self.supports(precision):
            raise UnsupportedError(f"{self.name or 'this CPU'} does not support {precision}.")
        self.is_strict_fp32 = precision == "fp32"
        torch.backends.cudnn.allow_tf32 = not self.is_strict_fp32
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"

    def cap_unified_memory(self) -> None:
        """Past the cap, PyTorch raises its usual OutOfMemoryError."""
        if not self.is_cpu and getattr(self._properties, "is_integrated", False):
            total_bytes = self._properties.total_memory
            self.cap_bytes = min(spare_bytes(), total_bytes)
            self._backend.set_per_process_memory_fraction(self.cap_bytes / total_bytes, self.target)

    def receive(self, tensors: Any) -> Any:
        """They may be nested in lists and dicts."""
        return tree_map_only(torch.Tensor, lambda one: one.to(self.target), tensors)

    def synchronize(self) -> None:
        if not self.is_cpu:
            torch.accelerator.synchronize()

    def wait_for_previous_step(self) -> None:
        if self.is_cpu:
            return
        # A blocking event sleeps. The default spins, and would take a core from the loader.
        this_step = self._backend.Event(blocking=True)
        this_step.record()
        if self._previous_step is not None:
            self._previous_step.synchronize()
        self._previous_step = this_step

    def timing_event(self) -> Any:
        return self._backend.Event(enable_timing=True)

    def release_memory(self) -> None:
        if not self.is_cpu:
            self._backend.empty_cache()
            self._backend.reset_peak_memory_stats()

    def allocated_bytes(self) -> int | None:
        return None if self.is_cpu else int(self._backend.memory_allocated())

    def peak_memory(self) -> dict[str, int | None]:
        if self.is_cpu:
            return {"peak_memory_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}
        return {
            "peak_memory_bytes": self._backend.max_memory_allocated(),
            "reserved_memory_bytes": self._backend.max_memory_reserved(),
        }
