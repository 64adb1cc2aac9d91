"""The usual tf.data recipe: read, decode, crop and resize in a parallel map; batch; prefetch."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from iopath_bench.data.reference import tf_batches
from iopath_bench.data.reference.contract import Batches, Request


def cropper(request: Request) -> tf_batches.Step:
    read = tf_batches.reader(request)
    return lambda path: tf_batches.decode_then_crop(read(path))


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    dataset = tf_batches.pipeline(request, tf_batches.files(request), cropper(request))
    return tf_batches.opened(request, dataset)


def batch_maker(request: Request) -> Callable[[], object]:
    return tf_batches.batch_maker(request, cropper(request))
