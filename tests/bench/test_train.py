import gzip
import json
import os
import signal
from collections import Counter

import pytest
from PIL import Image

from benchmarks.rigs.running import finish, wait_for_progress
from iopath_bench.bench.worker.kernels import TRACED_STEPS


def test_a_step_of_a_known_length_gives_every_figure(bench, iopath, tmp_path):
    flags = ("--batch-size", 10, "--accumulation", 2, "--price", 2, "--trace", "step.json")
    [case] = bench("train", ":paced", *flags, "--out", "run.json").cases
    assert 20 < case["samples_per_s"] <= 200
    assert case["step_s"] == pytest.approx(20 / case["samples_per_s"])
    assert case["sample_flops"] == 3 * 2 * (2 * 128 * 128 + 128 * 4)
    assert case["samples_per_price"] == pytest.approx(case["samples_per_s"] * 1800)
    assert (case["peak_flops_per_s"], case["samples_per_joule"], case["epoch_s"]) == (None,) * 3
    assert "aten::addmm" in {kernel["name"] for kernel in case["kernels"]}
    assert json.loads((tmp_path / "step.json").read_text())["traceEvents"]
    assert "top kernels" in iopath("report", "run.json").stdout


def test_a_case_that_fails_has_its_reason_and_the_rest_go_on(bench):
    outcome = bench("train", ":with_faults", "--batch-size", "3,5,2", "--precision", "fp32,int8")
    no_memory, crashed, sound, *in_int8 = outcome.cases
    assert (no_memory["is_out_of_memory"], no_memory["samples_per_s"]) == (True, None)
    assert "SIGABRT" in crashed["error"]
    assert sound["samples_per_s"] > 0
    assert {case["skipped"] for case in in_int8} == {"int8 is for inference."}
    assert outcome.code == 3


def test_a_loss_that_is_not_finite_gives_no_rate(bench):
    [case] = bench("train", ":diverging").cases
    assert (case["samples_per_s"], "no longer finite" in case["error"]) == (None, True)


def test_an_interrupted_run_resumes_where_it_was(bench, iopath, tmp_path):
    arguments = [*bench.arguments("train", ":plain", "--batch-size=2,4"), "--out", "run.json"]
    process = iopath.start(*arguments)
    wait_for_progress(process, "2 of 2")
    process.send_signal(signal.SIGINT)
    interrupted = finish(process)
    first, second = interrupted.record["benchmarks"]
    assert (interrupted.code, second["samples_per_s"]) == (130, None)
    resumed = iopath(*arguments, "--resume", "run.json")
    assert resumed.record["benchmarks"][0] == first
    assert resumed.record["benchmarks"][1]["samples_per_s"] > 0
    iopath.environment["IOPATH_HOST"] = "another"
    iopath(*arguments, "--resume", "run.json").assert_error(2, "another host")
    assert json.loads((tmp_path / "run.json").read_text()) == resumed.record


def test_it_says_whether_the_input_can_sustain_the_figure(bench, iopath, tmp_path):
    # Both rates are one core's, so other load moves them together. They differ over tenfold.
    iopath.wrapper = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    (folder := tmp_path / "large/class").mkdir(parents=True)
    Image.effect_noise((1500, 1000), 64).convert("RGB").save(folder / "0.jpg", progressive=True)
    for number in range(1, 32):
        (folder / f"{number}.jpg").write_bytes((folder / "0.jpg").read_bytes())
    flags = ("--input-size", 17, "--batch-size", 8, "--input-path", "--data", "large")
    outcome = bench("train", "squeezenet1_1", *flags)
    [case] = outcome.cases
    path = case["input_path"]
    assert case["model"] == "torchvision:squeezenet1_1"
    assert case["epoch_s"] == pytest.approx(1_281_167 / case["samples_per_s"])
    assert (path["sustains"], outcome.finding("bench.starved")["status"]) == (False, "warn")
    assert 0 < path["samples_per_s"] < 0.5 * case["samples_per_s"]


def test_keras_trains_with_accumulation_and_is_traced(bench, tmp_path):
    flags = ("--framework", "tensorflow", "--input-size", 32, "--accumulation", 2)
    [case] = bench(
        "train", "mobilenet-v3-small", *flags, "--batch-size", 2, "--trace", "k.gz"
    ).cases
    assert (case["error"], case["samples_per_s"] > 0) == (None, True)
    # PyTorch's counter gives this for torchvision's version of the network, at that size.
    assert case["sample_flops"] == pytest.approx(19_101_312, rel=0.01)
    calls = {kernel["name"]: kernel["calls"] for kernel in case["kernels"]}
    events = json.loads(gzip.decompress((tmp_path / "k.gz").read_bytes()))["traceEvents"]
    in_trace = Counter(event["name"] for event in events)
    assert any("Conv2D" in name for name in calls)
    assert calls == {name: in_trace[name] // TRACED_STEPS for name in calls}


@pytest.mark.parametrize(
    ("model", "flags", "phrase"),
    [
        ("resnet5o", [], "did you mean resnet50?"),
        ("nowhere.py:build", [], "no file nowhere.py"),
        (":wrong", [], "must return a torch.nn.Module"),
        ("resnet18", ["--precision", "fp8"], "fp8"),
        ("resnet18", ["--batch-size", "0"], "batch_sizes"),
        ("resnet18", ["--ranks", "2"], "--mode distributed"),
        ("resnet18", ["--mode", "standard", "--precision", "bf16"], "runs in bf16"),
        ("resnet18", ["--trace", "nowhere/step.json"], "cannot write"),
    ],
)
def test_bad_input_is_named(bench, model, flags, phrase):
    bench("train", model, *flags).assert_error(2, phrase)


def test_the_suite_is_one_record_that_compare_takes(iopath, bench, tmp_path):
    model = bench.arguments("train", ":paced")[3]
    profile = tmp_path / "bench.toml"
    entries = f'[suite]\ninference.enabled = false\ntraining.models = ["{model}"]'
    profile.write_text(profile.read_text() + entries)
    iopath("suite", "--profile", profile, "--skip=storage", "--skip=feed", "--out", "suite.json")
    report = iopath("report", "suite.json").stdout
    assert "audit" in report.partition("\n\n")[0]
    assert "Training" in report
    [ratio, *_] = iopath("compare", "suite.json", "suite.json", "--json").record["comparison"][
        "ratios"
    ]
    assert (ratio["metric"], ratio["ratio"]) == ("case_samples_per_s", 1)


@pytest.mark.gpu
def test_every_mode_trains_on_a_gpu(bench):
    modes = "standard,mixed,checkpointing,distributed"
    outcome = bench("train", "resnet50", "--mode", modes, "--batch-size", 64, on_a_gpu=True)
    standard, mixed, checkpointing, distributed = outcome.cases
    assert mixed["samples_per_s"] > standard["samples_per_s"]
    assert checkpointing["peak_memory_bytes"] < mixed["peak_memory_bytes"]
    assert distributed["samples_per_s"] > 0
    assert 0 < standard["flops_per_s"] < standard["peak_flops_per_s"]
    assert mixed["samples_per_joule"] > 0
