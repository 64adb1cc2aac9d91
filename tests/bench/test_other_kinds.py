import shutil

import pytest
from PIL import Image
from sklearn.datasets import load_sample_images


def test_inference_has_percentiles_only_from_enough_timings(bench):
    [case] = bench("infer", ":paced", "--batch-size", 1, "--precision", "fp32").cases
    assert 0.05 <= case["p50_s"] < 0.5
    assert case["samples_per_s"] == pytest.approx(1 / case["mean_s"])
    assert (case["timed_count"] < 100, case["p99_s"]) == (True, None)
    assert case["framework_fraction"] > 0.5  # its sleep is no kernel
    assert case["cold_start_s"] > case["p50_s"]


def test_int8_really_quantises_the_convolutions(bench):
    flags = ("--batch-size", 2, "--resolution", 32, "--precision", "int8")
    [case] = bench("infer", "resnet18", *flags).cases
    runtime = case["runtime"]
    assert (runtime["int8_convolutions"], runtime["float_convolutions"]) == (20, 0)
    assert runtime["provider"] == "CPUExecutionProvider"


@pytest.mark.slow
def test_a_detector_is_timed_in_its_three_parts(bench):
    flags = ("--batch-size", 1, "--resolution", 64, "--precision", "fp32")
    [case] = bench("infer", "detr", *flags).cases
    parts_s = [case[f"{part}_s"] for part in ("preprocess", "forward", "postprocess")]
    assert (max(parts_s), case["nms_boxes"]) == (case["forward_s"], None)
    assert sum(parts_s) == pytest.approx(case["mean_s"], rel=0.2)


def test_the_largest_batch_is_what_the_memory_cap_holds(bench):
    [case] = bench("max-batch", ":hungry", "--memory-cap", "475MB").cases
    assert "out of memory" in case["limited_by"]
    assert case["largest_batch"] in (22, 23)  # less what the step itself takes
    assert case["peak_memory_bytes"] == pytest.approx(20e6 * case["largest_batch"], rel=0.1)


@pytest.mark.alone
def test_a_planted_leak_is_found_and_a_clean_run_has_none(bench):
    outcome = bench("soak", ":leaking,:plain", "--duration", 8)
    assert ":leaking" in outcome.finding("soak.leak")["subject"]
    leaking, clean = (
        next(one for one in case["slopes"] if one["series"] == "host_memory_bytes")
        for case in outcome.cases
    )
    each_hour = outcome.cases[0]["samples_per_s"] / outcome.cases[0]["batch_size"] * 200_000 * 3600
    assert leaking["per_hour"] == pytest.approx(each_hour, rel=0.3)
    assert (outcome.code, clean["per_hour"] < each_hour / 20) == (1, True)


def test_two_ranks_scale_and_recover_from_losing_one(bench):
    flags = ("--ranks", "1,2", "--scaling", "weak")
    one, two = bench("scaling", ":paced", *flags).cases
    assert (two["backend"], two["recovery_error"], one["recovery_s"]) == ("gloo", None, None)
    assert two["speed_up"] == pytest.approx(two["samples_per_s"] / one["samples_per_s"])
    assert two["speed_up"] > 1  # each rank mostly sleeps
    assert 0 <= two["communication_fraction"] < 1
    assert two["recovery_s"] > two["checkpoint_s"] > 0


@pytest.mark.slow
def test_sharded_and_pipelined_training_run(bench):
    flags = ("--ranks", 2, "--scaling", "strong", "--strategy", "fsdp,pipeline", "--no-recovery")
    for case in bench("scaling", ":plain", *flags, "--batch-size", 8).cases:
        assert case["step_s"] == pytest.approx(8 / case["samples_per_s"]), case


@pytest.fixture
def photographs(tmp_path):
    """scikit-learn's two, by Flickr's danielbuechele and vultilion (CC BY 2.0), cropped.

    Their folders are model-labelled: what ResNet-18 takes each whole photograph for.
    """
    for tier, margins in (("standard", (0, 30, 60)), ("edge", (150, 200))):
        for pixels, name in zip(
            load_sample_images().images, ("bell_cote", "n01914609"), strict=True
        ):
            (folder := tmp_path / "photos" / tier / name).mkdir(parents=True)
            for margin in margins:
                Image.fromarray(pixels[margin:, margin:]).save(folder / f"{margin}.png")
    return tmp_path / "photos"


def test_fp32_predictions_are_timms_own_and_int8_is_set_beside_them(bench, photographs, tmp_path):
    timm = pytest.importorskip("timm")
    try:
        network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except Exception as error:
        pytest.skip(f"the weights cannot be fetched: {type(error).__name__}")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = sorted(
        int(network(transform(Image.open(path))[None]).argmax())
        for path in photographs.rglob("*.png")
    )
    shutil.copytree(photographs / "standard/bell_cote", tmp_path / "calibration/bell_cote")
    (photographs / "edge/bell_cote/cut.jpg").write_bytes(b"\xff\xd8")
    flags = ("--data", photographs, "--calibration", "calibration", "--precision", "fp32,int8")
    outcome = bench("accuracy", "resnet18", *flags)
    fp32, int8 = outcome.cases
    guesses = [guess for tier in fp32["tiers"] for _, guess, n in tier["guesses"] for _ in range(n)]
    assert sorted(guesses) == expected
    assert [tier["unreadable_count"] for tier in fp32["tiers"]] == [0, 1]
    assert 0 < fp32["scores"]["accuracy_fraction"] < 1
    lost = fp32["scores"]["accuracy_fraction"] - int8["scores"]["accuracy_fraction"]
    assert int8["lost_accuracy_fraction"] == pytest.approx(lost)
    assert "n01914609" in outcome.finding("bench.uncalibrated")["message"]


@pytest.mark.gpu
def test_on_a_gpu_the_largest_batch_trains_and_fills_it(bench):
    [case] = bench("max-batch", "vit-b-16", on_a_gpu=True).cases
    assert "out of memory" in case["limited_by"]
    assert case["peak_memory_bytes"] > 0.8 * case["memory_bytes"]


@pytest.mark.gpu
def test_on_a_gpu_inference_knows_the_frameworks_share(bench):
    flags = ("--batch-size", 1, "--resolution", 224, "--precision", "fp16")
    [case] = bench("infer", "resnet50", *flags, on_a_gpu=True).cases
    assert 0 < case["framework_fraction"] < 1
