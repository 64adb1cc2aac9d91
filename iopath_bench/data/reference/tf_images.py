"""The tf.data pipelines: read, decode, crop and resize in a parallel map; batch; prefetch."""

import itertools
import os
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import tensorflow as tf

from iopath_bench.data.formats import images as image_files
from iopath_bench.data.record import is_local
from iopath_bench.data.reference.contract import (
    Batch,
    Batches,
    ReferenceLoader,
    Request,
    nothing_decodes,
)
from iopath_bench.data.sources import open_file
from iopath_bench.loaders.bad_files import BAD_FILE, why_unreadable
from iopath_bench.loaders.imagenet import CROP_AREA, CROP_ASPECT, MEAN, STD

_PREFETCH_BATCHES = 2
_SHUFFLE_BUFFER = 32  # a job would use more, which only takes longer to fill
_FEATURES = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}

Step = Callable[[Any], Any]
Input = Callable[[Request], tuple[Any, Step]]
"""A dataset of items and labels, and the step from an item to its encoded image."""


def _files(request: Request) -> tuple[Any, Step]:
    _require_one_good_image(request)
    paths = [os.fsencode(path) for path in request.paths]
    return tf.data.Dataset.from_tensor_slices((paths, request.labels)), _reader(request)


def _reader(request: Request) -> Step:
    if request.format is image_files.FORMAT and is_local(request.paths[0]) and not request.cold:
        return lambda path: tf.io.read_file(path)

    # TensorFlow has no operation that evicts a file, so a cold read goes through Python too. It
    # asks the same of the storage as `tf.io.read_file`: one open, and one read of the whole file.
    def read(name: bytes) -> bytes:
        return request.read_image(os.fsdecode(name))

    return lambda path: tf.ensure_shape(tf.numpy_function(read, [path], tf.string), ())


def _cached_files(request: Request) -> tuple[Any, Step]:
    """It keeps each file's bytes. Decoded images would be far larger."""
    files, read = _files(request)
    cached = files.map(lambda path, label: (read(path), label)).cache()
    cached.reduce(0, lambda count, _: count + 1)  # the first epoch, which fills it
    return cached, lambda content: content


def _records(request: Request) -> tuple[Any, Step]:
    """It streams TFRecord shards, several at a time."""

    def evicted(name: bytes) -> bytes:
        open_file(os.fsdecode(name), cold=request.cold).close()
        return name

    def again_and_again(shard: Any) -> Any:
        def read(name: Any) -> Any:
            return tf.data.TFRecordDataset(tf.numpy_function(evicted, [name], tf.string))

        return tf.data.Dataset.from_tensors(shard).repeat().flat_map(read)

    def parse(record: Any) -> tuple[Any, Any]:
        fields = tf.io.parse_single_example(record, _FEATURES)
        return fields["image"], tf.cast(fields["label"], tf.int32)

    shards, count = [os.fsencode(path) for path in request.paths], len(request.paths)
    streams = tf.data.Dataset.from_tensor_slices(shards)
    records = streams.interleave(again_and_again, cycle_length=count, num_parallel_calls=count)
    return records.shuffle(_SHUFFLE_BUFFER).map(parse), lambda content: content


def _record_packer(request: Request, count: int) -> Callable[[str], None]:
    _require_one_good_image(request)
    sources = itertools.cycle(zip(request.paths, request.labels, strict=True))

    def write(shard: str) -> None:
        with tf.io.TFRecordWriter(shard) as writer:
            for path, label in itertools.islice(sources, count):
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(request.read_image(path))
                example.features.feature["label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())

    return write


def _require_one_good_image(request: Request) -> None:
    """An endless pipeline that ignores errors would spin for ever on a folder of bad files."""
    reason = ""
    for path in request.paths:
        try:
            _decode_then_crop(request.read_image(path))
            return
        except tf.errors.OpError as error:
            reason = error.message.rpartition("}} ")[2].partition(" [Op:")[0]
        except BAD_FILE as error:
            reason = why_unreadable(error)
    raise nothing_decodes(reason.rstrip("."))


def _random_window(shape: Any) -> tuple[Any, Any]:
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


def _decode_then_crop(content: Any) -> Any:
    image = tf.io.decode_image(content, channels=3, expand_animations=False)
    return tf.slice(image, *_random_window(tf.shape(image)))


def _crop_then_decode(content: Any) -> Any:
    """It picks the crop from a JPEG's header, and decodes only that part."""

    def of_a_jpeg() -> Any:
        begin, extent = _random_window(tf.io.extract_jpeg_shape(content))
        window = tf.concat([begin[:2], extent[:2]], 0)
        return tf.io.decode_and_crop_jpeg(content, window, channels=3)

    return tf.cond(tf.io.is_jpeg(content), of_a_jpeg, lambda: _decode_then_crop(content))


def _pipeline(request: Request, open_input: Input, to_crop: Step, *, prefetch: bool) -> Any:
    items, read = open_input(request)

    def load(position: Any, entry: Any) -> tuple[Any, Any, Any]:
        item, label = entry
        crop = tf.ensure_shape(to_crop(read(item)), (None, None, 3))
        image = tf.image.random_flip_left_right(tf.image.resize(crop, [request.input_size] * 2))
        return (image - [255 * m for m in MEAN]) / [255 * std for std in STD], label, position

    dataset = (
        items.repeat()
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


def _loader(open_input: Input, to_crop: Step, *, prefetch: bool = True) -> ReferenceLoader:
    @contextmanager
    def open_batches(request: Request) -> Iterator[Batches]:
        dataset = _pipeline(request, open_input, to_crop, prefetch=prefetch)
        unreadable: set[int] = set()
        with closing(_noting_gaps(dataset, len(request.paths), unreadable)) as iterator:
            yield Batches(
                iterator=iterator,
                round_batches=1,
                prefetch_batches=_PREFETCH_BATCHES,
                unreadable=lambda: sorted(unreadable),
            )

    def batch_maker(request: Request) -> Callable[[], object]:
        """With no prefetch, so that the work is done while it is being timed."""
        return partial(next, iter(_pipeline(request, open_input, to_crop, prefetch=False)))

    return ReferenceLoader(open_batches=open_batches, batch_maker=batch_maker)


STOCK = _loader(_files, _decode_then_crop)
NO_PREFETCH = _loader(_files, _decode_then_crop, prefetch=False)
CROP_AWARE = _loader(_files, _crop_then_decode)
CACHE = _loader(_cached_files, _decode_then_crop)
TFRECORD = replace(_loader(_records, _decode_then_crop), packer=_record_packer)
