"""The parts that the tf.data pipelines share."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import tensorflow as tf

from iopath_bench.data.reference.contract import (
    CROP_AREA,
    CROP_ASPECT,
    MEAN,
    STD,
    Batch,
    Batches,
    Request,
    nothing_decodes,
)
from iopath_bench.loaders.reading import open_sample

_PREFETCH_BATCHES = 2
Step = Callable[[Any], Any]


def files(request: Request) -> Any:
    """Paths and labels, once."""
    paths = [os.fsencode(path) for path in request.paths]
    return tf.data.Dataset.from_tensor_slices((paths, list(request.labels)))


def reader(request: Request) -> Step:
    # TensorFlow has no operation that evicts a file, so a cold read goes through Python. It asks
    # the same of the storage as `tf.io.read_file`: one open, and one read of the whole file.
    def read_cold(name: bytes) -> bytes:
        with open_sample(os.fsdecode(name), cold=True) as file:
            return file.read()

    if request.cold:
        return lambda path: tf.ensure_shape(tf.numpy_function(read_cold, [path], tf.string), ())
    return lambda path: tf.io.read_file(path)


def random_window(shape: Any) -> tuple[Any, Any]:
    begin, extent, _ = tf.image.sample_distorted_bounding_box(
        shape,
        bounding_boxes=tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=CROP_ASPECT,
        area_range=CROP_AREA,
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    return begin, extent


def decode_then_crop(content: Any) -> Any:
    image = tf.io.decode_image(content, channels=3, expand_animations=False)
    return tf.slice(image, *random_window(tf.shape(image)))


def pipeline(request: Request, sources: Any, to_crop: Step, *, prefetch: bool = True) -> Any:
    """`sources` are pairs of something that `to_crop` turns into pixels, and a label."""

    def load(position: Any, entry: Any) -> tuple[Any, Any, Any]:
        source, label = entry
        crop = tf.ensure_shape(to_crop(source), (None, None, 3))
        image = tf.image.random_flip_left_right(tf.image.resize(crop, [request.input_size] * 2))
        return (image - [255 * m for m in MEAN]) / [255 * std for std in STD], label, position

    dataset = (
        sources.repeat()
        .enumerate()
        .map(load, num_parallel_calls=request.workers or None)
        .ignore_errors()
        .batch(request.batch_size, drop_remainder=True)
    )
    options = tf.data.Options()
    options.autotune.enabled = False  # nothing is left to tune, and its thread is slow to stop
    options.threading.private_threadpool_size = max(1, request.workers)
    if not prefetch:  # or tf.data adds the same buffering by itself
        options.experimental_optimization.inject_prefetch = False
        options.experimental_optimization.map_and_batch_fusion = False
    return (dataset.prefetch(_PREFETCH_BATCHES) if prefetch else dataset).with_options(options)


@contextmanager
def opened(request: Request, dataset: Any) -> Iterator[Batches]:
    _require_one_good_image(request)
    unreadable: set[int] = set()
    with closing(_noting_gaps(dataset, len(request.paths), unreadable)) as iterator:
        yield Batches(
            iterator=iterator,
            round_batches=1,
            prefetch_batches=_PREFETCH_BATCHES,
            unreadable=lambda: sorted(unreadable),
        )


def batch_maker(request: Request, to_crop: Step) -> Callable[[], object]:
    """With no prefetch, so that the work is done while it is being timed."""
    iterator = iter(pipeline(request, files(request), to_crop, prefetch=False))
    return lambda: next(iterator)


def _require_one_good_image(request: Request) -> None:
    """An endless pipeline that ignores errors would spin for ever on a folder of bad files."""
    reason = ""
    for path in request.originals or request.paths:
        try:
            decode_then_crop(tf.io.read_file(os.fsencode(path)))
            return
        except tf.errors.OpError as error:
            reason = error.message.rpartition("}} ")[2].partition(" [Op:")[0]
    raise nothing_decodes(reason.rstrip("."))


def _noting_gaps(
    dataset: Any, file_count: int, unreadable: set[int]
) -> Generator[Batch, None, None]:
    """`ignore_errors` does not say what it dropped, but a dropped file's position is missing."""
    expected = 0
    for images, labels, positions in dataset:
        arrived = positions.numpy()
        end = int(arrived[-1]) + 1
        if end - expected > len(arrived):
            missing = set(range(expected, end)).difference(arrived.tolist())
            unreadable.update(position % file_count for position in missing)
        expected = end
        yield images, labels
