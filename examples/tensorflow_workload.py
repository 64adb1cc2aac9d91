"""A Keras job, both for `iopath watch` and for `iopath saturate --workload`.

    iopath watch -- python examples/tensorflow_workload.py
    iopath saturate --workload examples/tensorflow_workload.py:build

It trains on one synthetic JPEG, which its pipeline decodes again and again, one at a time.
"""

import keras
import tensorflow as tf


def build_dataset():
    jpeg = tf.io.encode_jpeg(tf.cast(tf.random.uniform((375, 500, 3), maxval=255), tf.uint8))

    def load(index):
        return tf.image.resize(tf.io.decode_jpeg(jpeg), (64, 64)) / 255, index % 10

    return tf.data.Dataset.range(1024).map(load, num_parallel_calls=1).batch(32).prefetch(2)


def build_model():
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((64, 64, 3)),
            layers.Conv2D(16, 5, strides=4, activation="relu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("sgd", "sparse_categorical_crossentropy")
    return model


def build():
    """Returns the loader, and a function that trains on one of its batches."""
    return build_dataset(), tf.function(build_model().train_step)


if __name__ == "__main__":
    build_model().fit(build_dataset(), epochs=3, verbose=2)
