"""The stock pipeline without `prefetch`: it makes a batch only when the step asks for one."""

from contextlib import AbstractContextManager

from iopath_bench.data.reference import tf_batches
from iopath_bench.data.reference.contract import Batches, Request
from iopath_bench.data.reference.tf_stock import cropper


def open_batches(request: Request) -> AbstractContextManager[Batches]:
    files = tf_batches.files(request)
    dataset = tf_batches.pipeline(request, files, cropper(request), prefetch=False)
    return tf_batches.opened(request, dataset)
