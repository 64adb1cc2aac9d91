"""NVIDIA's GPUs: NVML for the cards, the CUDA driver in a worker, and Xids in the kernel's log."""

from iopath_bench.system.gpu.interface import Card, Runtime, Vendor
from iopath_bench.system.gpu.vendors.nvidia.xids import XID_LOG
from iopath_bench.system.record.gpu import GpuDriver
from iopath_bench.system.record.pci import NVIDIA


class Nvidia(Vendor):
    name = "NVIDIA"
    pci_id = NVIDIA
    library = "NVML"
    tool = "nvidia-smi"
    device_file = "/dev/nvidiactl"
    compute_file = "/dev/nvidia-uvm"
    visible_devices_variable = "CUDA_VISIBLE_DEVICES"
    error_log = XID_LOG

    def cards(self) -> list[Card] | None:
        from iopath_bench.system.gpu.vendors.nvidia.card import open_cards

        return open_cards(self)

    def driver_version(self) -> str | None:
        from iopath_bench.system.gpu.vendors.nvidia.nvml import driver_version

        return driver_version()

    def driver_health(self) -> GpuDriver:
        from iopath_bench.system.gpu.vendors.nvidia.health import driver_health

        return driver_health()

    def runtime(self) -> Runtime:
        from iopath_bench.system.gpu.vendors.nvidia.cuda_driver import CudaDriver

        return CudaDriver()


VENDOR = Nvidia()
