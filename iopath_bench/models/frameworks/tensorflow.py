from typing import Any

import keras
import tensorflow as tf

from iopath_bench.data.reference.contract import Batch
from iopath_bench.models.catalog import Model
from iopath_bench.models.unified_memory import cuda_cap_bytes

VERSION = str(tf.__version__)
CAN_FORK = False
_FIRST_WITH_BFLOAT16 = (8, 0)


def has_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def configure(*, use_gpu: bool, seed: int) -> None:
    gpus = tf.config.list_physical_devices("GPU")
    tf.config.set_visible_devices(gpus[:1] if use_gpu else [], "GPU")
    if use_gpu and gpus and (cap_bytes := cuda_cap_bytes()):  # or it takes nearly all, at once
        capped = tf.config.LogicalDeviceConfiguration(memory_limit=cap_bytes // 2**20)
        tf.config.set_logical_device_configuration(gpus[0], [capped])
    keras.utils.set_random_seed(seed)


def batch_bytes(batch: Batch) -> int:
    return sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in batch)


def is_pinned(batch: Batch) -> bool:
    return False


def use_one_thread() -> None:
    """Each pipeline already has a pool of its own."""


class Trainer:
    """Keras's own training step as a graph, with SGD; on a GPU, in mixed precision."""

    def __init__(
        self,
        model: Model,
        *,
        use_gpu: bool,
        precision: str | None = None,
        xla: bool = False,
        accumulation: int = 1,
    ) -> None:
        details = _gpu_details() if use_gpu else {}
        self.device: str | None = details.get("device_name")
        modern = details.get("compute_capability", (0, 0)) >= _FIRST_WITH_BFLOAT16
        usual = ("bfloat16" if modern else "float16") if use_gpu else "float32"
        self.precision: str | None = precision or usual
        if self.precision != "float32":
            keras.mixed_precision.set_global_policy(f"mixed_{self.precision}")
        self._target = "/GPU:0" if use_gpu else "/CPU:0"
        network = getattr(keras.applications, model.builders["tensorflow"])(
            weights=None,
            input_shape=(model.input_size, model.input_size, 3),
            classes=model.class_count,
            classifier_activation=None,
        )
        network.compile(
            optimizer=keras.optimizers.SGD(
                0.01, 0.9, gradient_accumulation_steps=accumulation if accumulation > 1 else None
            ),
            loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
            jit_compile=False,
        )
        self.network = network
        self._train_step = tf.function(network.train_step, jit_compile=xla)
        self.last_loss: Any = None

    def to_device(self, batch: Batch) -> Batch:
        with tf.device(self._target):
            return tf.identity(batch[0]), tf.identity(batch[1])

    def step(self, batch: Batch) -> None:
        loss = self._train_step(batch)["loss"]
        if self.last_loss is not None:
            self.last_loss.numpy()
        self.last_loss = loss

    def finish(self) -> None:
        tf.test.experimental.sync_devices()


make_trainer = Trainer


def _gpu_details() -> dict[str, Any]:
    return dict(tf.config.experimental.get_device_details(tf.config.get_visible_devices("GPU")[0]))
