"""A model and a rule each take one new file, in a copy of the package."""

import shutil

import pytest

from benchmarks.rigs.running import PROJECT, QUICK

MODEL = """
title = "SqueezeNet"
builders = { torch = "squeezenet1_1" }
input_size = 32
class_count = 1000
batch_size = 64
cpu_batch_size = 2
"""
RULE = """
from iopath_bench.core.findings import Finding

CHECK = "host"

def findings(record, settings):
    yield Finding(id="site.memory", status="fail", subject="memory", message="too little.")
"""


def add_to_a_copy(folder, name, text):
    """Python looks in the working folder first."""
    for part in ("iopath_bench", "profiles"):
        shutil.copytree(PROJECT / part, folder / part, dirs_exist_ok=True)
    (folder / "iopath_bench" / name).write_text(text)


def test_a_rule(iopath, tmp_path):
    add_to_a_copy(tmp_path, "audit/judge/rules/site_memory.py", RULE)
    others = "devices,links,copy,gpu-health,storage,feed"
    outcome = iopath("audit", "--skip", others)
    assert (outcome.code, "memory: too little." in outcome.stdout) == (1, True)


@pytest.mark.slow
def test_a_model(iopath, tmp_path):
    add_to_a_copy(tmp_path, "models/definitions/squeeze.toml", MODEL)
    flags = ("--model", "squeeze", "--mode", "standard", "--device", "cpu", "--profile", QUICK)
    [case] = iopath("bench", "train", *flags, "--json").record["benchmarks"]
    assert (case["input_size"], case["batch_size"], case["samples_per_s"] > 0) == (32, 2, True)
