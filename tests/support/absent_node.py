"""Stands in for a whole GPU node: its sysfs, its NVML, its libcuda and its kernel log."""

import time
from types import SimpleNamespace

from tests.support import absent_gpu

# What `nvmlDeviceGet…` returns, by the rest of its name. Under a dict, by its arguments.
# The name of an error raises it.
SOUND_CARD = {
    "Name": "NVIDIA A100",
    "Serial": "1320921000000",
    "EccMode": [1, 1],
    "TotalEccErrors": {(0, 0): 0, (1, 0): 0, (1, 1): 0},
    "RemappedRows": (0, 0, 0, 0),
    "NvLinkState": {(link,): 1 for link in range(12)},
    "CurrentClocksEventReasons": 0x1,
    "Temperature": 34,
    "TemperatureThreshold": 89,
    "PerformanceState": 0,
    "EnforcedPowerLimit": 400_000,
    "PowerManagementDefaultLimit": 400_000,
    "ComputeRunningProcesses": [],
}


def plant(iopath, *, gpu_link=(1, 16), drives=1, card=None, log="", hangs=None, **libcuda):
    """`hangs` names an NVML function that never returns. Returns the GPU's address."""
    # Imported only here: `install` runs at the start of each of iopath's processes.
    from benchmarks.rigs.pci import Part, port, write_sysfs
    from benchmarks.rigs.running import PROJECT

    folder = iopath.folder / f"node-{time.monotonic_ns()}"
    gpu = Part("gpu", (4, 16), gpu_link)
    others = [port((4, 4), Part("nvme", (4, 4))) for _ in range(drives)]
    sys = write_sysfs([port((4, 16), gpu), *others], folder / "sys")
    (folder / "kmsg").write_text(log)
    libcuda = {"busy_speed": "16.0 GT/s PCIe", "bytes_per_s": 25e9, "failing": None} | libcuda
    device = str((sys / "bus/pci/devices" / gpu.address).resolve())
    arguments = (str(folder), gpu.address, SOUND_CARD | (card or {}), hangs, device, libcuda)
    iopath.plant(
        f"import sys; sys.path.insert(0, {str(PROJECT)!r})\n"
        "from types import SimpleNamespace as namespace\n"
        f"from tests.support.absent_node import install; install(*{arguments!r})"
    )
    return gpu.address


def install(folder, address, card, hangs, device, libcuda):
    import pynvml

    from iopath_bench.system.gpu import error_log

    def answering(answer):
        def call(_handle, *arguments):
            if isinstance(answer, str) and answer.startswith("NVML_ERROR"):
                raise pynvml.NVMLError(getattr(pynvml, answer))
            if isinstance(answer, dict) and arguments not in answer:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)
            return answer[arguments] if isinstance(answer, dict) else answer

        return call

    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    functions = vars(pynvml)
    functions.update({name: unsupported for name in functions if name.startswith("nvmlDevice")})
    functions.update(
        nvmlInit=lambda: None,
        nvmlSystemGetDriverVersion=lambda: "580.65.06",
        nvmlSystemGetCudaDriverVersion=lambda: 99_000,
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda _: object(),
        nvmlDeviceGetPciInfo=lambda _: SimpleNamespace(busId=address),
    )
    functions.update({f"nvmlDeviceGet{name}": answering(one) for name, one in card.items()})
    if hangs:
        functions[hangs] = lambda *_: time.sleep(3600)
    error_log.KERNEL_LOG = f"{folder}/kmsg"
    absent_gpu.install(f"{folder}/sys", device, *libcuda.values())
