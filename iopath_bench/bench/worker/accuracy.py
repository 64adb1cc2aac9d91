"""A pretrained classifier's guesses on labelled folders."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import timm
import torch
from msgspec.structs import replace
from PIL import Image
from torch import Tensor, nn

from iopath_bench.bench.messages import RunCase
from iopath_bench.bench.record.models import AccuracyCase, Tier
from iopath_bench.bench.worker import work
from iopath_bench.bench.worker.labels import Labelled, Labels
from iopath_bench.bench.worker.meter import Meter
from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.models.device import DTYPES, Device
from iopath_bench.pipeline.record.feed import Trial
from iopath_bench.process.channel import Channel
from iopath_bench.system.record.timeline import Step

Predict = Callable[[Tensor], Tensor]
Transform = Callable[[Image.Image], Tensor]


def run(case: AccuracyCase, job: RunCase, channel: Channel) -> AccuracyCase:
    device, settings = work.open_device(case, job), job.settings.accuracy
    meter = Meter(job, channel)
    labels = Labels(settings.classes)
    images = [labels.images_in(tier.path) for tier in case.tiers]
    channel.progress(f"loading the weights {case.weights}")
    network = _pretrained(case, labels.count).eval().requires_grad_(False)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

    def batches(files: list[Labelled], size: int) -> Iterator[tuple[Tensor, list[int]]]:
        return _batches(files, transform, size, channel)

    if case.precision == "int8":
        from iopath_bench.bench.worker.int8 import Int8Model, quantise

        source = labels.images_in(settings.calibration) if settings.calibration else images[0]
        chosen = _evenly_by_class(source, settings.calibration_images)
        path = quantise(network, (inputs for inputs, _ in batches(chosen, 8)), channel)
        predict: Predict = (model := Int8Model(path, device, job.threads))
        missing = {label for files in images for _, label in files} - {label for _, label in chosen}
        runtime = model.describe(next(batches(chosen, 1))[0])
        case = replace(
            case,
            runtime=runtime,
            device_name=None if runtime.provider.startswith("CPU") else device.name,
            uncalibrated_classes=tuple(sorted(labels.seen[label] for label in missing)),
        )
    else:
        predict = _in_torch(network, device, case)
        case = replace(case, device_name=device.name)
    began_s = meter.now()
    tiers = tuple(
        _guess(tier, len(files), batches(files, case.batch_size or 1), predict)
        for tier, files in zip(case.tiers, images, strict=True)
    )
    ended = Step(time_s=meter.now(), samples=0, wait_s=None)
    meter.announce(
        Trial(name="ceiling", start_s=began_s, samples_per_s=0, interval=None, steps=[ended])
    )
    return replace(
        case,
        tiers=tiers,
        class_names=tuple(labels.seen.items()),
        **({} if case.runtime else device.peak_memory()),
    )


def _pretrained(case: AccuracyCase, class_count: int | None) -> nn.Module:
    model = work.model_of(case)
    is_a_file = os.path.isfile(case.weights)
    name = (model.pretrained or case.model) if is_a_file else case.weights
    try:
        network: nn.Module = timm.create_model(
            name,
            pretrained=not is_a_file,
            checkpoint_path=case.weights if is_a_file else None,
            num_classes=class_count if is_a_file else None,
        )
    except Exception as error:  # the hub's client and the checkpoint readers raise many kinds
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:160]
        raise MeasurementError(
            f"the weights {case.weights} could not be loaded: {reason}",
            "with no way to the Hugging Face hub, give --weights a timm checkpoint's file.",
        ) from error
    if (class_count or 1000) != (outputs := getattr(network, "num_classes", None)):
        raise InputError(
            f"{case.weights} tells {outputs} classes apart, and not {class_count or 1000}.",
            "give --classes a file with one name on each line, in the model's order.",
        )
    return network


def _in_torch(network: nn.Module, device: Device, case: AccuracyCase) -> Predict:
    dtype = DTYPES[case.precision]
    network.to(device.target, dtype)
    return lambda inputs: network(inputs.to(device.target, dtype))


def _evenly_by_class(files: list[Labelled], most: int) -> list[Labelled]:
    seen = Counter[int]()

    def turn(file: Labelled) -> int:
        seen[file[1]] += 1
        return seen[file[1]]

    return sorted(files, key=turn)[:most]


def _batches(
    files: list[Labelled], transform: Transform, size: int, channel: Channel
) -> Iterator[tuple[Tensor, list[int]]]:
    """A file that cannot be decoded is left out."""

    def decoded(file: Labelled) -> tuple[Tensor, int] | None:
        try:
            with Image.open(file[0]) as image:
                return transform(image.convert("RGB")), file[1]
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            return None

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for start in range(0, len(files), size):
            channel.progress("classifying", f"{start:,} of {len(files):,} images")
            if pairs := list(filter(None, pool.map(decoded, files[start : start + size]))):
                yield torch.stack([image for image, _ in pairs]), [label for _, label in pairs]


def _guess(
    tier: Tier, file_count: int, batches: Iterator[tuple[Tensor, list[int]]], predict: Predict
) -> Tier:
    counts = Counter[tuple[int, int]]()
    with torch.inference_mode():
        for inputs, labels in batches:
            counts.update(zip(labels, predict(inputs).argmax(1).tolist(), strict=True))
    if not counts:
        raise InputError(f"no image in {tier.path} could be decoded.")
    guesses = tuple((*pair, count) for pair, count in sorted(counts.items()))
    return replace(tier, guesses=guesses, unreadable_count=file_count - counts.total())
