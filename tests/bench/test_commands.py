"""One run of the real command for each path, in fresh Pythons."""

import gzip
import json
import shutil
from collections import Counter

import pytest

from benchmarks.rigs.running import QUICK
from iopath_bench import bench, bench_ops
from iopath_bench.bench.worker.meter import TRACED_STEPS
from tests.support.benches import quick, small

ON_THE_CPU = ("--profile", QUICK, "--device", "cpu", "--json")


def test_a_step_of_a_known_length_gives_every_figure(iopath, tmp_path):
    flags = ("--batch-size", 10, "--accumulation", 2, "--price", 2, "--trace", "step.json")
    outcome = iopath("bench", "train", "--model", small("paced"), *flags, *ON_THE_CPU, "--out=r.md")
    [case] = outcome.record["benchmarks"]
    assert 0 < case["samples_per_s"] <= 200
    assert case["step_s"] == pytest.approx(20 / case["samples_per_s"])
    assert case["sample_flops"] == 3 * 2 * (2 * 128 * 128 + 128 * 4)
    assert case["samples_per_price"] == pytest.approx(case["samples_per_s"] * 1800)
    assert (case["peak_flops_per_s"], case["samples_per_joule"], case["epoch_s"]) == (None,) * 3
    assert "aten::addmm" in {kernel["name"] for kernel in case["kernels"]}
    assert json.loads((tmp_path / "step.json").read_text())["traceEvents"]
    assert "top kernels" in (tmp_path / "r.md").read_text()


def test_a_trace_does_not_replace_the_model(cli, tmp_path):
    model = shutil.copy(small("").rstrip(":"), tmp_path / "model.py")
    before = model.read_text()
    outcome = cli("bench", "train", "--model=model.py:paced", "--trace=model.py", *ON_THE_CPU)
    outcome.assert_error(2, "cannot write")
    assert model.read_text() == before


@pytest.mark.slow
def test_a_collective_runs_under_torchrun(iopath, tmp_path):
    sizes = {"batch_size": 6, "dim_size": 4}
    (tmp_path / "all_reduce.json").write_text(json.dumps({"cases": [sizes]}))
    outcome = iopath("bench", "ops", "--workload", "all_reduce.json", *ON_THE_CPU)
    [case] = outcome.record["benchmarks"]
    assert (len(case["rank_latencies_s"]), case["bus_bytes"], outcome.code) == (2, 96, 0)


@pytest.mark.slow
def test_keras_trains_with_accumulation_and_is_traced(tmp_path):
    options = {"framework": "tensorflow", "input_size": 32, "accumulation": 2, "batch_size": 2}
    trace = tmp_path / "k.gz"
    [case] = bench(
        "train", "mobilenet-v3-small", trace=trace, profile=quick(), **options
    ).benchmarks
    assert (case.error, case.samples_per_s > 0) == (None, True)
    # PyTorch's counter gives this for torchvision's version of the network, at that size.
    assert case.sample_flops == pytest.approx(19_101_312, rel=0.01)
    calls = {kernel.name: kernel.calls for kernel in case.kernels}
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    in_trace = Counter(event["name"] for event in events)
    assert any("Conv2D" in name for name in calls)
    assert calls == {name: in_trace[name] // TRACED_STEPS for name in calls}


@pytest.mark.gpu
def test_every_mode_trains_on_a_gpu():
    modes = ["standard", "mixed", "checkpointing", "distributed"]
    record = bench("train", "resnet50", mode=modes, batch_size=64, profile=QUICK)
    standard, mixed, checkpointing, distributed = record.benchmarks
    assert mixed.samples_per_s > standard.samples_per_s
    assert checkpointing.peak_memory_bytes < mixed.peak_memory_bytes
    assert distributed.samples_per_s > 0
    assert 0 < standard.flops_per_s < standard.peak_flops_per_s
    assert mixed.samples_per_joule > 0


@pytest.mark.gpu
def test_on_a_gpu_the_largest_batch_trains_and_fills_what_it_may_use():
    """A whole card takes thousands of samples, and a fresh worker for each of many last tries."""
    [case] = bench("max-batch", small("in_4_gb_of_a_gpu"), profile=QUICK).benchmarks
    assert ("out of memory" in case.limited_by, case.largest_batch > 1) == (True, True)
    assert 2e9 < case.peak_memory_bytes <= 4e9 < case.memory_bytes


@pytest.mark.gpu
def test_on_a_gpu_inference_knows_the_frameworks_share():
    options = {"batch_size": 1, "input_size": 224, "precision": "fp16"}
    [case] = bench("infer", "resnet50", profile=QUICK, **options).benchmarks
    assert 0 < case.framework_fraction < 1


@pytest.mark.gpu
def test_on_a_gpu_every_result_is_right_and_none_is_beyond_the_peak():
    import torch

    record = bench_ops(ranks=1, profile=quick(device="auto", ops={"case_s": 0.01}))
    assert {case.is_correct for case in record.benchmarks} == {True}
    # After a loader's test, this process is itself another user of the GPU.
    expected = {"ops.shared-gpu"} if torch.cuda.is_initialized() else set()
    assert {one.id for one in record.findings if one.status != "pass"} == expected
