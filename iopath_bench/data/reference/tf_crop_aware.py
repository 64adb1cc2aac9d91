"""Picks the crop from a JPEG's header, and decodes only that part."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import tensorflow as tf

from iopath_bench.data.reference import tf_batches
from iopath_bench.data.reference.contract import Batches, Request


def _crop_then_decode(content: Any) -> Any:
    begin, extent = tf_batches.random_window(tf.io.extract_jpeg_shape(content))
    return tf.io.decode_and_crop_jpeg(content, tf.concat([begin[:2], extent[:2]], 0), channels=3)


def _cropper(request: Request) -> tf_batches.Step:
    read = tf_batches.reader(request)

    def crop(path: Any) -> Any:
        content = read(path)
        return tf.cond(
            tf.io.is_jpeg(content),
            lambda: _crop_then_decode(content),
            lambda: tf_batches.decode_then_crop(content),
        )

    return crop


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    dataset = tf_batches.pipeline(request, tf_batches.files(request), _cropper(request))
    return tf_batches.opened(request, dataset)


def batch_maker(request: Request) -> Callable[[], object]:
    return tf_batches.batch_maker(request, _cropper(request))
