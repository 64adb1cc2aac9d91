"""The CUDA driver through ctypes, for what needs no framework."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from iopath_bench.core.errors import MeasurementError
from iopath_bench.system.record.pci import normal_address

_LIBRARY = "libcuda.so.1"
_ADDRESS_BYTES = 32
_CU_DEVICE_ATTRIBUTE_INTEGRATED = 18


class CudaDriver:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(_LIBRARY)
        except OSError as error:
            raise MeasurementError(
                f"the NVIDIA driver's {_LIBRARY} is not here.",
                "install the driver; in a container, start it with access to the GPUs.",
            ) from error
        self.call("cuInit", 0)

    def call(self, function: str, *arguments: object) -> None:
        if code := getattr(self._library, function)(*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(code, ctypes.byref(text))
            reason = text.value.decode() if text.value else f"error {code}"
            raise MeasurementError(f"CUDA's {function} failed: {reason}.")

    def device_count(self) -> int:
        count = ctypes.c_int()
        self.call("cuDeviceGetCount", ctypes.byref(count))
        return count.value

    def device(self, ordinal: int) -> ctypes.c_int:
        device = ctypes.c_int()
        self.call("cuDeviceGet", ctypes.byref(device), ordinal)
        return device

    def address(self, ordinal: int) -> str | None:
        """The PCI address is the one name that CUDA, NVML and sysfs agree on."""
        text = ctypes.create_string_buffer(_ADDRESS_BYTES)
        self.call("cuDeviceGetPCIBusId", text, _ADDRESS_BYTES, self.device(ordinal))
        return normal_address(text.value.decode())

    def shares_host_memory(self) -> bool:
        answer, question = ctypes.c_int(), _CU_DEVICE_ATTRIBUTE_INTEGRATED
        self.call("cuDeviceGetAttribute", ctypes.byref(answer), question, self.device(0))
        return bool(answer.value)

    @contextmanager
    def copier(self, ordinal: int, size_bytes: int) -> Iterator[Callable[[], None]]:
        device, size = self.device(ordinal), ctypes.c_size_t(size_bytes)
        context, host, on_gpu = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        try:
            self.call("cuCtxSetCurrent", context)
            self.call("cuMemHostAlloc", ctypes.byref(host), size, 0)
            self.call("cuMemAlloc_v2", ctypes.byref(on_gpu), size)
            yield lambda: self.call("cuMemcpyHtoD_v2", on_gpu, host, size)
        finally:
            self.call("cuDevicePrimaryCtxRelease_v2", device)  # which frees both buffers
