"""Each kind's real worker, on small models."""

import json
import shutil

import pytest
from PIL import Image

from iopath_bench import InputError, bench, bench_ops, compare, suite
from iopath_bench.audit.report.suite import record_view
from iopath_bench.bench.catalog.operators import FAMILIES, SIZES
from iopath_bench.core.profiles import load_profile
from iopath_bench.report.view import Heading
from tests.support.benches import by_id, quick, small

pytestmark = pytest.mark.usefixtures("forked")


def cases(kind, model, **options):
    return bench(kind, model, profile=quick(), **options).benchmarks


def test_a_worker_that_runs_out_of_memory_or_crashes_costs_one_case():
    no_memory, crashed, sound = cases("train", small("with_faults"), batch_size=[3, 5, 2])
    assert (no_memory.is_out_of_memory, no_memory.samples_per_s) == (True, None)
    assert "SIGABRT" in crashed.error
    assert sound.samples_per_s > 0


def test_a_loss_that_is_not_finite_gives_no_rate():
    [case] = cases("train", small("diverging"))
    assert (case.samples_per_s, "no longer finite" in case.error) == (None, True)


@pytest.mark.parametrize(
    ("model", "phrase"),
    [("resnet5o", "did you mean resnet50?"), (small("wrong"), "must return a torch.nn.Module")],
    ids=["unknown", "wrong"],
)
def test_a_bad_model_is_named(model, phrase):
    with pytest.raises(InputError) as raised:
        cases("train", model)
    assert phrase in raised.value.hint


def test_a_model_from_torchvision_and_a_simulation_train():
    network, fluid = cases("train", ["squeezenet1_1", "fluid3d"], input_size=17, batch_size=2)
    assert network.model == "torchvision:squeezenet1_1"
    assert network.epoch_s == pytest.approx(1_281_167 / network.samples_per_s)
    assert (fluid.sample_flops, fluid.step_s) == (None, pytest.approx(2 / fluid.samples_per_s))


def test_inference_has_percentiles_only_from_enough_timings():
    [case] = cases("infer", small("paced"), batch_size=1, precision="fp32")
    assert case.p50_s >= 0.05
    assert case.samples_per_s == pytest.approx(1 / case.mean_s)
    assert (case.timed_count < 10, case.p90_s, case.p99_s) == (True, None, None)
    assert 0 < case.framework_fraction < 1
    assert case.cold_start_s >= 0.04  # a process's start is known to a hundredth of a second


def test_int8_really_quantises_the_convolutions():
    [case] = cases("infer", small("convolving"), batch_size=2, precision="int8")
    assert (case.runtime.int8_convolutions, case.runtime.float_convolutions) == (2, 0)
    assert (case.runtime.provider, case.samples_per_s > 0) == ("CPUExecutionProvider", True)


AS_A_DETECTOR = """
import dataclasses, time
from iopath_bench.models.tasks import own
build, postprocess = own.build, lambda _: time.sleep(0.02)
own.build = lambda model: dataclasses.replace(build(model), postprocess=postprocess, nms_boxes=3)
"""


def test_a_detector_is_timed_in_its_three_parts(forked):
    forked.planted = AS_A_DETECTOR
    [case] = cases("infer", small("convolving"), batch_size=2, precision="fp32")
    assert (case.nms_boxes, case.postprocess_s >= 0.02) == (3, True)
    assert min(case.preprocess_s, case.forward_s) > 0
    assert case.preprocess_s + case.forward_s + case.postprocess_s <= case.mean_s


def test_the_largest_batch_is_what_the_memory_cap_holds():
    [case] = cases("max-batch", small("hungry"), memory_cap_bytes=158_000_000)
    assert (case.largest_batch, "out of memory" in case.limited_by) == (7, True)
    assert case.peak_memory_bytes == pytest.approx(140e6, rel=0.2)


def test_a_soak_sees_the_memory_that_a_model_leaks():
    [case] = cases("soak", small("leaking"), duration=1)
    growth = [point.host_memory_bytes - case.points[0].host_memory_bytes for point in case.points]
    assert growth[-1] >= 200_000 * (len(growth) - 1)  # each point has several steps, of 200 kB
    assert case.is_finished


def test_two_ranks_scale_and_recover_from_losing_one():
    one, two = cases("scaling", small("plain"), ranks=[1, 2], scaling="weak")
    assert (two.backend, two.recovery_error, one.recovery_s) == ("gloo", None, None)
    assert two.speed_up == pytest.approx(two.samples_per_s / one.samples_per_s)
    assert 0 <= two.communication_fraction < 1
    assert min(two.recovery_s, two.checkpoint_s) > 0


def test_sharded_and_pipelined_training_run():
    options = {"ranks": 2, "scaling": "strong", "batch_size": 8, "recovery": False}
    fsdp, pipeline = cases("scaling", small("plain"), strategy=["fsdp", "pipeline"], **options)
    for case in (fsdp, pipeline):
        assert case.step_s == pytest.approx(8 / case.samples_per_s), case


def test_distributed_training_counts_every_ranks_samples():
    [case] = cases("train", small("plain"), mode="distributed", batch_size=4, accumulation=2)
    assert (case.ranks, case.step_s) == (2, pytest.approx(16 / case.samples_per_s))


def operators(folder, names):
    def tiny(op):
        return dict(zip(SIZES[FAMILIES[op]], (6, 4, 2, 40, 8), strict=False))

    (workload := folder / "ops.json").write_text(json.dumps({op: [tiny(op)] for op in names}))
    return bench_ops(workload=workload, profile=quick(ops={"case_s": 0.001}))


NO_FLUSH = """
from iopath_bench.bench.worker import ops
ops._MAX_CPU_FLUSH_BYTES = 4
"""


def test_every_operator_gives_the_right_result(forked, tmp_path):
    """The fused chain is left to the GPU: compiling it for a CPU takes a minute."""
    forked.planted = NO_FLUSH
    names = [op for op in FAMILIES if FAMILIES[op] != "transfer" and op != "chain_fused"]
    record = operators(tmp_path, names)
    assert [(case.op, case.is_correct) for case in record.benchmarks] == [(n, True) for n in names]
    assert record.status == "pass"


def test_a_wrong_result_fails_and_a_crash_costs_one_case(forked, tmp_path):
    forked.planted = (
        "import os, torch\n"
        "gelu = torch.nn.functional.gelu\n"
        "torch.nn.functional.gelu = lambda x: 1.001 * gelu(x)\n"
        "torch.cos = lambda x: os.abort()"
    ) + NO_FLUSH
    record = operators(tmp_path, ["gelu", "cos", "add"])
    gelu, cos, add = record.benchmarks
    assert (gelu.is_correct, add.is_correct, record.status) == (False, True, "fail")
    assert "SIGABRT" in cos.error


@pytest.fixture
def photographs(tmp_path):
    """scikit-learn's two, by Flickr's danielbuechele and vultilion (CC BY 2.0), cropped.

    Their folders are model-labelled: what ResNet-18 takes each whole photograph for.
    """
    from sklearn.datasets import load_sample_images

    images = dict(zip(("bell_cote", "n01914609"), load_sample_images().images, strict=True))
    for tier, margins in (("standard", (0, 30, 60)), ("edge", (150, 200))):
        for name, pixels in images.items():
            (folder := tmp_path / "photos" / tier / name).mkdir(parents=True)
            for margin in margins:
                Image.fromarray(pixels[margin:, margin:]).save(folder / f"{margin}.png")
    return tmp_path / "photos"


@pytest.mark.slow
def test_fp32_predictions_are_timms_own_and_int8_is_set_beside_them(photographs, tmp_path):
    timm = pytest.importorskip("timm")
    try:
        network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except Exception as error:
        pytest.skip(f"the weights cannot be fetched: {type(error).__name__}")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    images = (transform(Image.open(path))[None] for path in photographs.rglob("*.png"))
    expected = sorted(int(network(image).argmax()) for image in images)
    shutil.copytree(photographs / "standard/bell_cote", tmp_path / "calibration/bell_cote")
    (photographs / "edge/bell_cote/cut.jpg").write_bytes(b"\xff\xd8")
    folders = {"data": photographs, "calibration": tmp_path / "calibration"}
    record = bench("accuracy", "resnet18", precision=["fp32", "int8"], profile=quick(), **folders)
    fp32, int8 = record.benchmarks
    guesses = [guess for tier in fp32.tiers for _, guess, n in tier.guesses for _ in range(n)]
    assert sorted(guesses) == expected
    assert [tier.unreadable_count for tier in fp32.tiers] == [0, 1]
    assert 0 < fp32.scores.accuracy_fraction < 1
    lost = fp32.scores.accuracy_fraction - int8.scores.accuracy_fraction
    assert int8.lost_accuracy_fraction == pytest.approx(lost)
    assert "n01914609" in by_id(record)["bench.uncalibrated"].message


def test_the_suite_is_one_record_of_every_kind_that_compare_takes(forked, monkeypatch):
    forked.planted = NO_FLUSH
    monkeypatch.delenv("OPENAI_API_BASE", raising=False)
    entries = {"training": {"models": [small("plain")]}, "inference": {"enabled": False}}
    entries |= {"operators": {"kind": "ops"}, "serving": {"kind": "llm"}}
    profile = load_profile(quick(ops={"ops": ["add"], "case_s": 0.001}), suite=entries)
    record = suite(profile=profile, skip=["storage", "feed", "links", "copy"])
    headline, *blocks = record_view(record)
    assert ("audit" in headline.text, "3 of 3 cases ran" in headline.text) == (True, True)
    assert {"Training", "Operators"} <= {one.text for one in blocks if isinstance(one, Heading)}
    assert by_id(record)["llm.not-measured"].advisory
    ratios = {(one.metric, one.ratio) for one in compare(record, record).comparison.ratios}
    assert {("case_samples_per_s", 1), ("op_bytes_per_s", 1)} <= ratios
