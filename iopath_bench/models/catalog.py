"""The models that iopath trains. Each is one file in `definitions/`, named after it."""

import re
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from iopath_bench.core.catalog import Entry, read_entry
from iopath_bench.core.errors import unknown_name
from iopath_bench.data.record import DataKind


class Demand(Entry, frozen=True, kw_only=True):
    """How fast an accelerator trains a model when it never waits for data."""

    samples_per_s: float
    source: str


class Model(Entry, frozen=True, kw_only=True):
    title: str
    task: str = "classify"
    """The module in `tasks/` that builds it."""
    data: DataKind = "images"
    builders: dict[str, str]
    """For each framework, the architecture's name. For images: torchvision's or Keras's."""
    options: dict[str, int | bool] = msgspec.field(default_factory=dict)
    optimizer: Literal["sgd", "adamw"] = "sgd"
    pretrained: str | None = None
    """timm's name for its trained weights."""
    needs: tuple[str, ...] = ()
    """Modules that building it imports, beyond the framework."""
    extra: str = "models"
    """The extra that installs those."""
    input_size: int
    """An image's or a patch's edge, or a sequence's length."""
    class_count: int = 0
    epoch_samples: int | None = None
    sample_bytes: int = 110_000
    """On disk. The default is an ImageNet JPEG's mean."""
    samples_per_file: int = 1
    batch_size: int
    cpu_batch_size: int
    demand: dict[str, Demand] = msgspec.field(default_factory=dict)
    """By accelerator."""

    @property
    def is_simulation(self) -> bool:
        return self.task in ("fluid", "ppo")

    @property
    def has_a_loader(self) -> bool:
        """Whether iopath has files and a loader like those that would feed it."""
        return not self.is_simulation and self.task != "own"

    @property
    def input_values(self) -> int:
        size = self.input_size
        return {"images": 3 * size**2, "tokens": size, "volumes": size**3}[self.data]


@cache
def all_models() -> dict[str, Model]:
    return {
        path.stem: read_entry(path, Model)
        for path in sorted(Path(__file__).parent.glob("definitions/*.toml"))
    }


def find_model(name: str, input_size: int | None = None) -> Model:
    """Also `timm:NAME`, `torchvision:NAME` and `FILE.py:FUNCTION`. `NAME@384` sets its size."""
    name, own_size = split_size(name)
    model, size = _entry(name), input_size or own_size
    if size is None or size == model.input_size:
        return model
    return replace(model, input_size=size, demand={})


def split_size(name: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(.+)@([1-9][0-9]{0,4})", name)
    return (match[1], int(match[2])) if match else (name, None)


def is_own(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def _entry(name: str) -> Model:
    if name in all_models():
        return all_models()[name]
    library, _, bare = name.partition(":")
    unlisted = replace(all_models()["resnet50"], title=name, builders={"torch": name}, demand={})
    unlisted = replace(unlisted, pretrained=None, batch_size=64, cpu_batch_size=4)
    if is_own(name):
        return replace(unlisted, task="own", epoch_samples=None)
    if library == "timm" and bare:
        return replace(unlisted, needs=("timm",), pretrained=bare)
    if library == "torchvision" and bare:
        return unlisted
    raise unknown_name("model", name, all_models())
