"""From a matrix of settings to its cases, and why some of them cannot run here."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, TypeVar

from iopath_bench.bench.messages import Hardware
from iopath_bench.bench.record.models import FULL_PRECISIONS, Mode, ModelCase
from iopath_bench.bench.settings import BenchSettings, Matrix
from iopath_bench.core import units
from iopath_bench.core.errors import InputError, NotInstalledError
from iopath_bench.models.catalog import Model, find_model, split_size
from iopath_bench.models.record import Precision
from iopath_bench.system.installed import require_framework, require_modules

C = TypeVar("C", bound=ModelCase)
Feature = Literal["keras", "int8", "distributed", "simulations"]


@dataclass(frozen=True)
class Grid:
    """A matrix at one model, framework and input size, with what it leaves open filled in."""

    matrix: Matrix
    model: Model
    hardware: Hardware
    settings: BenchSettings
    fixed: dict[str, Any]

    @property
    def batch_sizes(self) -> Sequence[int]:
        default = self.model.cpu_batch_size if self.hardware.is_cpu else self.model.batch_size
        return self.matrix.batch_sizes or [default]

    @property
    def precisions(self) -> Sequence[Precision]:
        return self.matrix.precisions or [self.hardware.default_precision]

    def cases(self, case_type: type[C], **axes: Iterable[Any]) -> Iterator[C]:
        for values in product(*axes.values()):
            yield case_type(**self.fixed | dict(zip(axes, values, strict=True)))

    def training_cases(self, case_type: type[C], **axes: Sequence[Any]) -> Iterator[C]:
        if self.matrix.ranks and "distributed" not in self.matrix.modes:
            raise InputError("--ranks needs --mode distributed.")
        compiled, accumulations = self.matrix.compiled or [False], self.matrix.accumulations or [1]
        axes = {"compiled": compiled, "accumulation": accumulations} | axes
        for mode, precision in self._modes():
            yield from self.cases(case_type, mode=[mode], precision=[precision], **axes)

    def _modes(self) -> list[tuple[Mode, Precision]]:
        """`standard` is fp32 or tf32, and `mixed` the others. The rest can have any."""
        asked = self.matrix.precisions
        is_fp32 = self.model.is_simulation and not asked
        precisions: Sequence[Precision] = ["fp32"] if is_fp32 else self.precisions
        if not self.matrix.modes:
            return [("standard" if one in FULL_PRECISIONS else "mixed", one) for one in precisions]
        own: dict[Mode, Sequence[Precision]] = {
            "standard": [one for one in asked if one in FULL_PRECISIONS] or ["fp32"],
            "mixed": [p for p in asked if p not in FULL_PRECISIONS]
            or [self.hardware.mixed_precision],
        }
        pairs = [(mode, one) for mode in self.matrix.modes for one in own.get(mode, precisions)]
        if unused := [one for one in asked if one not in {precision for _, precision in pairs}]:
            hint = "standard is fp32 or tf32, and mixed is fp16 or bf16."
            raise InputError(f"no mode that was given runs in {unused[0]}.", hint)
        return pairs


def grids(
    matrix: Matrix, hardware: Hardware, settings: BenchSettings, sizes_every_model: bool
) -> Iterator[Grid]:
    for given, framework in product(matrix.models, matrix.frameworks or ["torch"]):
        bare, own_size = split_size(given)
        name, default_size = split_size(hardware.models.get(bare, bare))
        model = find_model(name, own_size or default_size)
        is_sized = not own_size and (sizes_every_model or model.task == "classify")
        sizes = (is_sized and matrix.input_sizes) or [model.input_size]
        fixed = {"model": name, "framework": framework, "device": hardware.device}
        for size in [None] if model.task == "own" else sizes:
            yield Grid(matrix, model, hardware, settings, fixed | {"input_size": size})


def skip_reason(case: ModelCase, grid: Grid, supports: Collection[Feature]) -> str | None:
    """`supports` is what its kind can do."""
    model, hardware, mode = grid.model, grid.hardware, case.settings.get("mode")
    is_keras, is_int8 = case.framework == "tensorflow", case.precision == "int8"
    is_plain = mode == "standard" and case.settings["accumulation"] == 1
    reasons = {
        "it has no Keras version.": is_keras and "tensorflow" not in model.builders,
        "Keras is timed only in standard and mixed training.": is_keras
        and not ("keras" in supports and mode in ("standard", "mixed")),
        "int8 is for inference.": is_int8 and "int8" not in supports,
        "only `train` and `scaling` run on several ranks.": mode == "distributed"
        and "distributed" not in supports,
        "it is a simulation, and runs only in standard `train` and `soak`.": model.is_simulation
        and not ("simulations" in supports and is_plain),
    }
    return (
        next((reason for reason, applies in reasons.items() if applies), None)
        or too_few_gpus(case.rank_count, hardware)
        or not_installed(case.model, model.needs, model.extra, case.framework)
        or not_installed("int8", ["onnx", "onnxruntime"] * is_int8, "models")
    )


def too_few_gpus(ranks: int, hardware: Hardware) -> str | None:
    is_short = not hardware.is_cpu and ranks > hardware.device_count
    return (
        f"this machine has only {units.count(hardware.device_count, 'GPU')}." if is_short else None
    )


def not_installed(
    what: str, modules: Iterable[str], extra: str, framework: str | None = None
) -> str | None:
    try:
        if framework:
            require_framework(framework)
        require_modules(what, modules, extra)
    except NotInstalledError as error:
        return f"{error.message[:-1]}; {error.hint}"
    return None
