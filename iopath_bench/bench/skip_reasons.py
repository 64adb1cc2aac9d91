"""Why a case cannot run here, where that is known without starting it."""

from iopath_bench.bench.matrix import WIDE, Hardware
from iopath_bench.bench.record.models import (
    AccuracyCase,
    InferCase,
    ModelCase,
    ScalingCase,
    SoakCase,
    TrainCase,
    Training,
)
from iopath_bench.core import units
from iopath_bench.core.errors import NotInstalledError
from iopath_bench.models.catalog import Model, find_model
from iopath_bench.system.installed import require_framework, require_modules


def obstacle_to(case: ModelCase, hardware: Hardware) -> str | None:
    model = find_model(case.model)
    return _of_its_settings(case, model) or _of_its_ranks(case, hardware) or _missing(case, model)


def _of_its_settings(case: ModelCase, model: Model) -> str | None:
    mode = case.mode if isinstance(case, Training) else None
    if case.framework == "tensorflow":
        if "tensorflow" not in model.builders:
            return "it has no Keras version."
        if not isinstance(case, TrainCase) or mode not in ("standard", "mixed"):
            return "Keras is timed only in standard and mixed training."
    if case.precision == "int8" and not isinstance(case, InferCase | AccuracyCase):
        return "int8 is for inference."
    if mode == "distributed" and not isinstance(case, TrainCase):
        return "only `train` and `scaling` run on several ranks."
    if isinstance(case, ScalingCase) and case.strategy == "pipeline" and case.precision not in WIDE:
        return "a pipeline runs only in fp32 or tf32."
    is_plain = isinstance(case, TrainCase | SoakCase) and case.accumulation == 1
    if model.is_simulation and not (is_plain and mode == "standard"):
        return "it makes its own data, and runs only in standard `train` and `soak`."
    return None


def _of_its_ranks(case: ModelCase, hardware: Hardware) -> str | None:
    ranks = getattr(case, "ranks", 1)
    if ranks > hardware.device_count and not hardware.is_cpu:
        return f"this machine has only {units.count(hardware.device_count, 'GPU')}."
    if (
        isinstance(case, ScalingCase)
        and case.scaling == "strong"
        and (case.batch_size or 0) % ranks
    ):
        return f"a batch of {case.batch_size} cannot be shared evenly among {ranks} ranks."
    return None


def _missing(case: ModelCase, model: Model) -> str | None:
    try:
        require_framework(case.framework)
        require_modules(case.model, model.needs, model.extra)
        if case.precision == "int8":
            require_modules("int8", ["onnx", "onnxruntime"], "models")
        if isinstance(case, AccuracyCase):
            require_modules("accuracy", ["timm"], "models")
        if isinstance(case, ScalingCase) and case.strategy == "zero":
            require_modules("ZeRO", ["deepspeed"], "deepspeed")
    except NotInstalledError as error:
        return f"{error.message[:-1]}; {error.hint}"
    return None
