"""NVIDIA's GPUs: NVML for the cards, the CUDA driver in a worker, and Xids in the kernel's log."""

from iopath_bench.system.gpu.interface import Driver, Runtime, Vendor
from iopath_bench.system.gpu.vendors.nvidia.xids import XID_LOG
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

    def open_driver(self) -> Driver:
        from iopath_bench.system.gpu.vendors.nvidia.driver import open_driver

        return open_driver(self)

    def runtime(self) -> Runtime:
        from iopath_bench.system.gpu.vendors.nvidia.cuda_driver import CudaDriver

        return CudaDriver()


VENDOR = Nvidia()
