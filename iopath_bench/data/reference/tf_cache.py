"""Reads each file once, and keeps its bytes with `cache`. Decoded images would be far larger."""

from contextlib import AbstractContextManager

import tensorflow as tf

from iopath_bench.data.reference import tf_batches
from iopath_bench.data.reference.contract import Batches, Request


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    contents = tf_batches.files(request).map(lambda path, label: (tf.io.read_file(path), label))
    cached = contents.cache()
    cached.reduce(0, lambda count, _: count + 1)  # the first epoch, which fills it
    dataset = tf_batches.pipeline(request, cached, tf_batches.decode_then_crop)
    return tf_batches.opened(request, dataset)
