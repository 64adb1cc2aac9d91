import torch

from iopath_bench.data.reference.contract import Batch
from iopath_bench.loaders.imagenet import MEAN, STD
from iopath_bench.models.catalog import Model
from iopath_bench.models.device import DTYPES, Device
from iopath_bench.models.tasks import build_task
from iopath_bench.models.training import Method, TrainingStep

VERSION = str(torch.__version__)
CAN_FORK = True


def has_gpu() -> bool:
    return torch.cuda.is_available()


def configure(*, use_gpu: bool, seed: int) -> None:
    torch.manual_seed(seed)
    torch.backends.cudnn.benchmark = use_gpu


def batch_bytes(batch: Batch) -> int:
    return sum(tensor.nbytes for tensor in batch)


def is_pinned(batch: Batch) -> bool:
    return bool(batch[0].is_pinned())


def use_one_thread() -> None:
    torch.set_num_threads(1)


class Trainer:
    """On a GPU, in mixed precision and channels-last."""

    def __init__(self, model: Model, *, use_gpu: bool) -> None:
        self._device = Device("cuda" if use_gpu else "cpu")
        self._device.cap_unified_memory()
        precision = self._device.mixed_precision if use_gpu else "fp32"
        task, method = build_task(model), Method(precision=precision, optimizer=model.optimizer)
        self._train = TrainingStep(task, self._device, method)
        self._mean, self._std = self._device.receive([255 * torch.tensor(x) for x in (MEAN, STD)])
        self.device = self._device.name
        self.precision: str | None = str(DTYPES[precision]).removeprefix("torch.")

    def to_device(self, batch: Batch) -> Batch:
        inputs, labels = (tensor.to(self._device.target, non_blocking=True) for tensor in batch)
        if inputs.dtype == torch.uint8:  # raw pixels, with their channels last
            inputs = (inputs - self._mean).div_(self._std).permute(0, 3, 1, 2)
        return inputs, labels

    def step(self, batch: Batch) -> None:
        self._train(batch)

    def finish(self) -> None:
        self._device.synchronize()


make_trainer = Trainer
