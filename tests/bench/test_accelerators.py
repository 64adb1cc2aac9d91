"""The vendors' dense peaks, from those who quote their data sheets.

GH200, GB200 and B300: stas00/ml-engineering, compute/accelerator/README.md.
H200 NVL: half the sparse figures of nvidia.com/en-us/data-center/h200.
A10G: Full Stack Deep Learning's "Cloud GPUs", and baseten.co/blog/nvidia-a10-vs-a10g-for-ml-model-
inference. zzc0721/torch-performance-test-data#126 measured 69.5 in bf16 and 34.7 in tf32.
"""

import re

import pytest

from iopath_bench.bench.catalog import accelerators

CARDS = [
    ("NVIDIA A10G", 70, 600),
    ("NVIDIA A10", 125, 600),
    ("NVIDIA H200 NVL", 835.5, 4800),
    ("NVIDIA H200", 989, 4800),
    ("NVIDIA GH200 480GB", 989, 4000),
    ("NVIDIA GH200 120GB", 989, 4000),
    ("NVIDIA GH200 144G HBM3e", 989, 4800),
    ("NVIDIA GB200", 2500, 8000),
    ("NVIDIA B200", 2250, 8000),
    ("NVIDIA B300 SXM6 AC", 2250, 8000),
]


@pytest.mark.parametrize(("name", "tflops", "gb_per_s"), CARDS)
def test_a_card_has_its_own_peaks_and_matches_no_other_entry(name, tflops, gb_per_s):
    assert accelerators.peak_flops_per_s(name, "bf16") == tflops * 1e12
    assert accelerators.find_accelerator(name).memory_bytes_per_s == gb_per_s * 1e9
    bare = name.removeprefix("NVIDIA ")
    assert sum(bool(re.fullmatch(one.names, bare)) for one in accelerators._all().values()) == 1


@pytest.mark.parametrize("name", ["GB300", "GB10", "H20", "GH200 480GB MIG 1g.12gb", "A10-24Q"])
def test_a_card_with_a_like_name_borrows_no_peak(name):
    assert accelerators.find_accelerator(f"NVIDIA {name}") is None
