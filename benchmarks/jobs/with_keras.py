import gc
import time
from pathlib import Path

import keras
import parts
import tensorflow as tf


class Pace(keras.callbacks.Callback):
    """Its sleep stands for the accelerator's time."""

    def __init__(self, options):
        self.options, self.end = options, None
        self.async_safe = False

    def on_train_batch_end(self, batch, logs=None):
        time.sleep(self.options.step_ms / 1000)
        self.end = self.end or time.monotonic() + self.options.seconds
        self.model.stop_training = time.monotonic() > self.end


def make_dataset(options):
    jpeg = tf.io.encode_jpeg(tf.cast(tf.random.uniform((256, 256, 3), maxval=255), tf.uint8))
    files = sorted(map(str, Path(options.files).iterdir())) if options.files else []

    def load(index):
        total = tf.constant(0.0)
        if files:
            total += (
                tf.cast(
                    tf.strings.length(tf.io.read_file(tf.gather(files, index % len(files)))),
                    tf.float32,
                )
                * 0
            )
        if options.python_map:
            done = tf.numpy_function(lambda: parts.burn(options.cpu_ms) or 0.0, [], tf.float64)
            total += tf.cast(tf.reshape(done, []), tf.float32)
        else:  # about a millisecond each
            for _ in tf.range(round(options.cpu_ms)):
                tf.autograph.experimental.set_loop_options(parallel_iterations=1)
                own = tf.strings.substr(jpeg, 0, 10**6 + tf.cast(index, tf.int32))
                total += tf.cast(tf.io.decode_jpeg(own)[0, 0, 0], tf.float32) * 1e-6
        return tf.fill([parts.FEATURES], total), index % 2

    indices = tf.data.Dataset.range(options.batches * parts.BATCH_SIZE)
    return indices.map(load, num_parallel_calls=options.workers).batch(parts.BATCH_SIZE).prefetch(2)


if __name__ == "__main__":
    options = parts.read_options()
    model = keras.Sequential([keras.Input((parts.FEATURES,)), keras.layers.Dense(2, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    dataset = make_dataset(options)
    callbacks = [Pace(options), *[keras.callbacks.ModelCheckpoint("model.keras")] * options.save]
    validation = dataset.take(2) if options.evaluate else None
    model.fit(dataset, validation_data=validation, epochs=1000, callbacks=callbacks, verbose=0)
    gc.collect()  # TensorFlow hangs at exit if an iterator is still inside a Python function
