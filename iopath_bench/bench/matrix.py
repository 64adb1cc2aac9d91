"""From a matrix of settings to its cases, with what it leaves open filled in."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from iopath_bench.bench.record import models as cases
from iopath_bench.bench.record.models import Benchmark, Mode, Tier
from iopath_bench.bench.settings import AccuracySettings, BenchSettings, Matrix
from iopath_bench.core.errors import InputError, unknown_name
from iopath_bench.models.catalog import Model, find_model, split_size
from iopath_bench.models.record import Precision

WIDE = ("fp32", "tf32")
_CPU_RANKS = 2
_ACCURACY_BATCH = 32


@dataclass(frozen=True, kw_only=True)
class Hardware:
    device: str
    device_count: int
    has_bf16: bool

    @property
    def is_cpu(self) -> bool:
        return self.device == "cpu"

    @property
    def usual_ranks(self) -> int:
        return _CPU_RANKS if self.is_cpu else self.device_count

    @property
    def mixed_precision(self) -> Precision:
        return "bf16" if self.has_bf16 else "fp16"

    @property
    def usual_precision(self) -> Precision:
        return "fp32" if self.is_cpu else self.mixed_precision


@dataclass(frozen=True)
class Lister:
    hardware: Hardware
    settings: BenchSettings
    names: dict[str, str]
    """What the survey made of the names that the catalog lacks."""
    sizes_every_model: bool

    def cases_of(self, kind: str, matrix: Matrix) -> Iterator[Benchmark]:
        for given, framework in product(matrix.models, matrix.frameworks or ["torch"]):
            bare, own_size = split_size(given)
            name, usual_size = split_size(self.names.get(bare, bare))
            model = find_model(name, own_size or usual_size)
            is_sized = not own_size and (self.sizes_every_model or model.task == "classify")
            sizes = (is_sized and matrix.input_sizes) or [model.input_size]
            for size in [None] if model.task == "own" else sizes:
                basics = {"model": name, "framework": framework, "input_size": size}
                basics |= {"device": self.hardware.device}
                yield from getattr(self, "_" + kind.replace("-", "_"))(matrix, model, basics)

    def _batch_sizes(self, matrix: Matrix, model: Model) -> tuple[int, ...]:
        usual = model.cpu_batch_size if self.hardware.is_cpu else model.batch_size
        return matrix.batch_sizes or (usual,)

    def _trainings(self, matrix: Matrix, model: Model) -> Iterator[dict[str, Any]]:
        for (mode, precision), compiled, accumulation in product(
            self._modes(matrix, model), matrix.compiled or [False], matrix.accumulations or [1]
        ):
            yield {
                "mode": mode,
                "precision": precision,
                "compiled": compiled,
                "accumulation": accumulation,
            }

    def _modes(self, matrix: Matrix, model: Model) -> Iterator[tuple[Mode, Precision]]:
        """`standard` is fp32 or tf32, and `mixed` the others. The rest can have any."""
        usual = "fp32" if model.is_simulation else self.hardware.usual_precision
        wide, narrow = (
            [one for one in matrix.precisions if (one in WIDE) == is_wide]
            for is_wide in (True, False)
        )
        taken = {"standard": wide, "mixed": narrow}
        for precision in matrix.precisions if matrix.modes else ():
            if not any(precision in taken.get(mode, matrix.precisions) for mode in matrix.modes):
                raise InputError(
                    f"no mode that was given runs in {precision}.",
                    "standard is fp32 or tf32, and mixed is fp16 or bf16.",
                )
        if matrix.ranks and "distributed" not in matrix.modes:
            raise InputError("--ranks goes with --mode distributed.")
        if not matrix.modes:
            for precision in matrix.precisions or [usual]:
                yield "standard" if precision in WIDE else "mixed", precision
        own: dict[Mode, list[Precision]] = {
            "standard": wide or ["fp32"],
            "mixed": narrow or [self.hardware.mixed_precision],
        }
        for mode in matrix.modes:
            yield from ((mode, one) for one in own.get(mode) or matrix.precisions or [usual])

    def _train(self, matrix: Matrix, model: Model, basics: dict[str, Any]) -> Iterator[Benchmark]:
        for training, size in product(
            self._trainings(matrix, model), self._batch_sizes(matrix, model)
        ):
            is_distributed = training["mode"] == "distributed"
            for ranks in (matrix.ranks or [self.hardware.usual_ranks]) if is_distributed else [1]:
                yield cases.TrainCase(**basics, **training, batch_size=size, ranks=ranks)

    def _soak(self, matrix: Matrix, model: Model, basics: dict[str, Any]) -> Iterator[Benchmark]:
        for training, size in product(
            self._trainings(matrix, model), self._batch_sizes(matrix, model)
        ):
            planned_s = self.settings.soak_s
            yield cases.SoakCase(**basics, **training, batch_size=size, planned_s=planned_s)

    def _max_batch(
        self, matrix: Matrix, model: Model, basics: dict[str, Any]
    ) -> Iterator[Benchmark]:
        cap = self.settings.memory_cap_bytes if self.hardware.is_cpu else None
        for training in self._trainings(matrix, model):
            yield cases.MaxBatchCase(**basics, **training, batch_size=None, memory_cap_bytes=cap)

    def _infer(self, matrix: Matrix, model: Model, basics: dict[str, Any]) -> Iterator[Benchmark]:
        precisions = matrix.precisions or [self.hardware.usual_precision]
        for precision, size in product(precisions, self._batch_sizes(matrix, model)):
            yield cases.InferCase(**basics, precision=precision, batch_size=size)

    def _scaling(self, matrix: Matrix, model: Model, basics: dict[str, Any]) -> Iterator[Benchmark]:
        most = self.hardware.usual_ranks
        counts = matrix.ranks or sorted({*(2**n for n in range(most.bit_length())), most})
        for strategy, scaling, precision, size, ranks in product(
            matrix.strategies or ["ddp"],
            matrix.scalings or ["weak"],
            matrix.precisions or [self.hardware.usual_precision],
            self._batch_sizes(matrix, model),
            counts,
        ):
            yield cases.ScalingCase(
                **basics,
                strategy=strategy,
                scaling=scaling,
                precision="fp32" if strategy == "pipeline" and not matrix.precisions else precision,
                batch_size=size,
                ranks=ranks,
            )

    def _accuracy(
        self, matrix: Matrix, model: Model, basics: dict[str, Any]
    ) -> Iterator[Benchmark]:
        settings = self.settings.accuracy
        weights = settings.weights or model.pretrained
        if weights is None:
            raise InputError(
                f"iopath knows no trained weights for {basics['model']}.",
                "name a timm model, as in timm:resnet200d.ra2_in1k.",
            )
        if "://" in weights:  # it would be recorded, with any token in it
            raise InputError(
                "--weights takes a timm name or a file, not a URL.", "download it first."
            )
        basics["input_size"] = None  # the weights have their own
        precisions: tuple[Precision, ...] = matrix.precisions or ("fp32",)
        for precision, size in product(precisions, matrix.batch_sizes or [_ACCURACY_BATCH]):
            yield cases.AccuracyCase(
                **basics,
                precision=precision,
                batch_size=size,
                weights=weights,
                tiers=_tiers(settings),
            )


def _tiers(settings: AccuracySettings) -> tuple[Tier, ...]:
    if settings.data is None or not os.path.isdir(settings.data):
        raise InputError(
            f"{settings.data} is no folder."
            if settings.data
            else "accuracy needs labelled images.",
            f"give --data a folder of class folders, or of tiers: {', '.join(settings.tiers)}.",
        )
    data = os.path.abspath(settings.data)
    tiers = tuple(
        Tier(name=name, path=path, weight=weight)
        for name, weight in settings.tiers.items()
        if os.path.isdir(path := os.path.join(data, name))
    )
    strays = {one.name for one in os.scandir(data) if one.is_dir() and one.name[0] != "."}
    if tiers and (strays := strays - settings.tiers.keys()):
        raise unknown_name("tier", min(strays), settings.tiers)
    return tiers or (Tier(name="all", path=data, weight=1),)
