"""A pretrained classifier's predictions on labelled folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import timm
import torch
from msgspec.structs import replace
from PIL import Image
from torch import Tensor, nn

from iopath_bench.bench.messages import RunCase, TimedWindow
from iopath_bench.bench.record.models import AccuracyCase, Tier
from iopath_bench.bench.worker.engines import Engine, load_engine
from iopath_bench.bench.worker.labels import Labelled, Labels
from iopath_bench.bench.worker.session import Session
from iopath_bench.core.errors import InputError, MeasurementError
from iopath_bench.models.tasks import Batch, Task, cross_entropy
from iopath_bench.process.channel import Channel

_CALIBRATION_BATCH = 8


def run(case: AccuracyCase, job: RunCase, channel: Channel) -> AccuracyCase:
    session, settings = Session(job, channel), job.settings.accuracy
    labels = Labels(settings.classes)
    images = [labels.images_in(tier.path) for tier in case.tiers]
    channel.progress(f"loading the weights {case.weights}")
    network = _pretrained(case, session.model.pretrained or case.model, labels.count)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    batches, chosen = partial(_batches, transform, channel), []
    if case.precision == "int8":
        source = labels.images_in(settings.calibration) if settings.calibration else images[0]
        chosen = _evenly_by_class(source)[: settings.calibration_images]
        missing = {label for files in images for _, label in files} - {label for _, label in chosen}
        case = replace(case, uncalibrated_classes=tuple(sorted(labels.seen[n] for n in missing)))
    task = Task(
        network=network.eval().requires_grad_(False),
        make_batch=lambda size: next(batches(images[0], size)),
        criterion=cross_entropy,
    )
    engine = load_engine(task, session, (one for one, _ in batches(chosen, _CALIBRATION_BATCH)))
    began_s = session.now()
    tiers = tuple(
        _classified(tier, len(files), batches(files, case.batch_size or 1), engine)
        for tier, files in zip(case.tiers, images, strict=True)
    )
    channel.send(TimedWindow(began_s, session.now()))
    return replace(case, tiers=tiers, class_names=tuple(labels.seen.items()), **engine.figures())


def _pretrained(case: AccuracyCase, architecture: str, class_count: int | None) -> nn.Module:
    is_a_file = os.path.isfile(case.weights)
    try:
        network: nn.Module = timm.create_model(
            architecture if is_a_file else case.weights,
            pretrained=not is_a_file,
            checkpoint_path=case.weights if is_a_file else None,
            num_classes=class_count if is_a_file else None,
        )
    except Exception as error:  # the hub's client and the checkpoint readers raise many kinds
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:160]
        raise MeasurementError(
            f"the weights {case.weights} could not be loaded: {reason}",
            "without access to the Hugging Face hub, give --weights a timm checkpoint's file.",
        ) from error
    if (class_count or 1000) != (outputs := getattr(network, "num_classes", None)):
        raise InputError(
            f"{case.weights} has {outputs} classes, and not {class_count or 1000}.",
            "give --classes a file with one name on each line, in the model's order.",
        )
    return network


def _evenly_by_class(files: list[Labelled]) -> list[Labelled]:
    """The first of every class, then the second of every class, and so on."""
    turns = defaultdict[int, Iterator[int]](count)
    return sorted(files, key=lambda file: next(turns[file[1]]))


def _batches(
    transform: Callable[[Image.Image], Tensor], channel: Channel, files: list[Labelled], size: int
) -> Iterator[Batch]:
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


@torch.inference_mode()
def _classified(tier: Tier, file_count: int, batches: Iterator[Batch], engine: Engine) -> Tier:
    counts = Counter[tuple[int, int]]()
    for inputs, labels in batches:
        counts.update(zip(labels, engine.predict(inputs).argmax(1).tolist(), strict=True))
    if not counts:
        raise InputError(f"no image in {tier.path} could be decoded.")
    guesses = tuple((*pair, n) for pair, n in sorted(counts.items()))
    return replace(tier, guesses=guesses, unreadable_count=file_count - counts.total())
