"""Streams TFRecord shards, several at a time, and decodes as the stock pipeline does."""

import itertools
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import tensorflow as tf

from iopath_bench.data.reference import tf_batches
from iopath_bench.data.reference.contract import Batches, Request
from iopath_bench.loaders.reading import open_sample

_SHUFFLE_BUFFER = 32  # a job would use more, which only takes longer to fill
_FEATURES = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def pack(request: Request, shards: Sequence[str], samples_each: int) -> None:
    sources = itertools.cycle(zip(request.paths, request.labels, strict=True))
    for shard in shards:
        with tf.io.TFRecordWriter(shard) as writer:
            for path, label in itertools.islice(sources, samples_each):
                example = tf.train.Example()
                example.features.feature["image"].bytes_list.value.append(Path(path).read_bytes())
                example.features.feature["label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())


def _records(request: Request) -> Any:
    def evicted(name: bytes) -> bytes:
        open_sample(os.fsdecode(name), cold=request.cold).close()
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
    return records.shuffle(_SHUFFLE_BUFFER).map(parse)


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    dataset = tf_batches.pipeline(request, _records(request), tf_batches.decode_then_crop)
    return tf_batches.opened(request, dataset)
