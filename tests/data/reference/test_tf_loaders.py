"""In a process of its own: TensorFlow and torchvision can crash when loaded together."""

import json
import subprocess
import sys

import numpy as np
from PIL import Image

from iopath_bench.data.catalog import loaders_for
from iopath_bench.loaders.imagenet import MEAN, STD

COLOURS = [(200, 30, 30), (30, 200, 30), (30, 30, 200)]
FIRST_BATCHES = """
import dataclasses, json, sys
from iopath_bench.data.catalog import loaders_for
from iopath_bench.data.messages import Files
from iopath_bench.data.reference.contract import Request, load_loader

shard, *paths = sys.argv[1:]
shape = {"batch_size": 6, "workers": 2, "input_size": 16, "seed": 0, "for_gpu": False}
for turn, (name, entry) in enumerate(loaders_for("images", "tensorflow").items()):
    loader = load_loader(name, entry)
    request = Request(files=Files(paths, [0, 1, 2], "images"), cold=turn % 2 == 0, **shape)
    if entry.is_packed:
        loader.packer(request, 6)(shard)
        request = dataclasses.replace(request, files=Files([shard], [0]))
    with loader.open_batches(request) as batches:
        images, labels = next(batches.iterator)
    print(json.dumps([name, images[:, 8, 8].numpy().tolist(), labels.numpy().tolist()]))
"""


def test_every_pipeline_gives_normalised_pixels_with_their_labels(tmp_path):
    paths = [tmp_path / name for name in ("0.jpg", "1.png", "2.jpg")]
    for path, colour in zip(paths, COLOURS, strict=True):
        Image.new("RGB", (120, 90), colour).save(path)
    command = [sys.executable, "-c", FIRST_BATCHES, tmp_path / "shard", *paths]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    results = [json.loads(line) for line in lines]
    assert [name for name, _, _ in results] == list(loaders_for("images", "tensorflow"))
    for name, pixels, labels in results:
        expected = (np.array([COLOURS[label] for label in labels]) / 255 - MEAN) / STD
        np.testing.assert_allclose(pixels, expected, atol=0.06, err_msg=name)
