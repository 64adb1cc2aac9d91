import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from iopath_bench.bench import kind
from iopath_bench.bench.bisection import largest
from iopath_bench.bench.catalog.accelerators import peak_flops_per_s
from iopath_bench.bench.kinds import accuracy, train
from iopath_bench.bench.record import models as cases
from iopath_bench.bench.record.cases import Telemetry
from iopath_bench.core.profiles import load_profile

SETTINGS = load_profile().bench
BASICS = {
    "model": "resnet50",
    "device": "cuda",
    "precision": "bf16",
    "batch_size": 256,
    "input_size": 224,
    "attempts": 1,
}


def judged(case):
    [case], findings = kind.judged([case], SETTINGS)
    return case, {one.id: one for one in findings if one.id != "bench.measured"}


def test_the_scores_are_scikit_learns():
    chance, tiers, expected = random.Random(0), [], []
    for name, weight in (("standard", 3), ("edge", 1)):
        truth = [chance.randrange(5) for _ in range(200)]
        guess = [one if chance.random() < 0.6 else chance.randrange(8) for one in truth]
        counts = tuple((*pair, 1) for pair in zip(truth, guess, strict=True))
        tiers.append(cases.Tier(name=name, path="", weight=weight, guesses=counts))
        expected.append((truth, guess))
    case, _ = judged(cases.AccuracyCase(**BASICS, weights="", tiers=tuple(tiers)))
    for tier, pair in zip(case.tiers, expected, strict=True):
        _, recalls, f1s, _ = metrics.precision_recall_fscore_support(*pair, labels=range(5))
        assert [one.recall_fraction for one in tier.classes] == pytest.approx(recalls)
        assert [one.f1_fraction for one in tier.classes] == pytest.approx(f1s)
        macro = metrics.f1_score(*pair, labels=range(5), average="macro")
        assert tier.scores.f1_fraction == pytest.approx(macro)
    standard, edge = (metrics.accuracy_score(*pair) for pair in expected)
    assert case.scores.accuracy_fraction == pytest.approx(0.75 * standard + 0.25 * edge)


def scored(right, precision="fp32"):
    guesses = ((0, 0, right), (0, 1, 100 - right))
    tier = cases.Tier(name="standard", path="", weight=1, guesses=guesses)
    return cases.AccuracyCase(**BASICS | {"precision": precision}, weights="", tiers=(tier,))


def test_labels_that_seem_not_to_be_the_weights_give_no_score():
    case, found = judged(scored(4))
    assert (case.scores, case.tiers[0].scores, case.tiers[0].classes) == (None, None, ())
    assert found["bench.near-chance"].status == "unknown"
    [table] = accuracy.KIND.view([case])
    assert "%" not in str(table.rows)
    case, found = judged(scored(5))
    assert (case.scores.accuracy_fraction, found) == (0.05, {})


def test_a_collapse_in_one_precision_is_scored_once_another_vouches_for_the_labels():
    collapsed, _ = judged(scored(1, "fp16"))
    (collapsed, _), findings = kind.judged([collapsed, scored(80)], SETTINGS)
    assert collapsed.lost_accuracy_fraction == pytest.approx(0.79)
    assert {one.id for one in findings} == {"bench.accuracy-lost", "bench.measured"}


@given(st.integers(0, 5000), st.integers(1, 5000), st.sampled_from([1, 2]))
def test_the_search_finds_the_limit_from_anywhere(limit, start, stride):
    tried = []

    def fits(size):
        tried.append(size)
        return size <= limit

    assert largest(fits, start=start, stride=stride, limit=4096) == min(limit, 4096)
    assert len(tried) == len(set(tried)) <= 26
    assert limit >= 4096 or limit + 1 in tried


@pytest.mark.parametrize(
    ("name", "tflops"),
    [
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA A10", 125),
        ("NVIDIA A10G", 70),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", None),
        ("Tesla T4", None),
    ],
)
def test_only_a_known_card_and_precision_have_a_peak(name, tflops):
    assert peak_flops_per_s(name, "bf16") == (tflops and tflops * 1e12)


@pytest.mark.parametrize(
    ("seen", "finding", "cause"),
    [
        ({"other_gpu_processes": 1}, "bench.shared-gpu", "another process"),
        ({"throttles": ("software-thermal",)}, "bench.throttled", "thermal or power"),
        ({"lowest_temperature_c": 50, "highest_temperature_c": 57}, "bench.temperature", "warming"),
        ({"other_cores": 1.5}, "bench.unsteady", "other load"),
    ],
)
def test_a_spread_is_given_its_likely_cause(seen, finding, cause):
    rates = {"samples_per_s": 100.0, "repeats_samples_per_s": (96, 100, 104)}
    telemetry = Telemetry(power_w=400, **seen)
    case, findings = judged(cases.TrainCase(**BASICS, **rates, mode="mixed", telemetry=telemetry))
    assert findings.keys() == {"bench.unsteady", finding}
    assert cause in findings["bench.unsteady"].fix
    assert case.samples_per_joule == 0.25


@pytest.mark.parametrize(
    ("busy", "provider", "expected"),
    [
        (0.4, None, {"bench.host-bound"}),
        (0.99, None, set()),
        (None, None, set()),
        (0.0, "CPUExecutionProvider", {"bench.int8-on-cpu"}),
    ],
)
def test_a_rate_that_the_host_set_is_not_passed_off_as_the_cards(busy, provider, expected):
    layers = {"int8_convolutions": 53, "float_convolutions": 0, "int8_products": 1}
    runtime = provider and cases.Runtime(
        version="", provider=provider, nodes={}, float_products=0, **layers
    )
    telemetry = Telemetry(utilization_fraction=busy)
    case = cases.InferCase(**BASICS, samples_per_s=100.0, runtime=runtime, telemetry=telemetry)
    assert judged(case)[1].keys() == expected


def test_a_small_share_of_the_peak_is_not_shown_as_none():
    flops = {"flops_per_s": 3.2e12, "peak_flops_per_s": 989e12}
    [table] = train.KIND.view(
        [cases.TrainCase(**BASICS, mode="mixed", samples_per_s=1404.0, **flops)]
    )
    assert "3.2 (<1%)" in table.rows[0]


def test_a_soak_that_dies_of_its_leak_still_shows_the_leak():
    points = tuple(
        cases.SoakPoint(
            time_s=n, samples_per_s=9, host_memory_bytes=n * 10**9, device_memory_bytes=0
        )
        for n in range(30)
    )
    ending = {"skipped": "the machine ran out of memory.", "is_out_of_memory": True}
    _, findings = judged(
        cases.SoakCase(**BASICS, **ending, mode="mixed", planned_s=99, points=points)
    )
    assert {name: one.status for name, one in findings.items()} == {
        "bench.died": "fail",
        "soak.leak": "fail",
    }


@pytest.mark.parametrize(
    ("series", "change", "expected"),
    [
        ("samples_per_s", lambda _: 0, set()),
        ("samples_per_s", lambda hour: -10 * hour, {"soak.decay"}),
        ("device_memory_bytes", lambda hour: 1e7 * hour, {"soak.leak"}),
        ("device_memory_bytes", lambda hour: 1e9 * (hour > 4), set()),
        ("throttled_fraction", lambda hour: hour > 20, {"soak.throttled"}),
    ],
)
def test_a_days_soak_tells_a_drift_from_noise_and_from_one_step(series, change, expected):
    chance = random.Random(0)

    def point(hour):
        values = {
            "samples_per_s": chance.gauss(1000, 20),
            "host_memory_bytes": chance.gauss(1e9, 2e7),
            "device_memory_bytes": 1e10,
            "throttled_fraction": 0,
        }
        values[series] += change(hour)
        return cases.SoakPoint(time_s=3600 * hour, **values)

    points = tuple(point(n / 30) for n in range(720))
    case, findings = judged(cases.SoakCase(**BASICS, mode="mixed", planned_s=86_400, points=points))
    assert findings.keys() == expected
    assert all(one.interval.low <= one.per_hour <= one.interval.high for one in case.slopes)
    if "soak.decay" in expected:
        assert case.slopes[0].interval.low < -10 < case.slopes[0].interval.high


def test_a_kernels_signature_is_cut_to_the_part_that_tells_it_apart():
    add = "void at::native::(anonymous namespace)::each<8, at::native::add<c10::BFloat16>>("
    names = (add + "int, " * 30, "aten::addmm")
    kernels = tuple(cases.Kernel(name=name, calls=1, time_fraction=0.5) for name in names)
    _, table, _ = train.KIND.view([cases.TrainCase(**BASICS, mode="mixed", kernels=kernels)])
    long, short = (row[0] for row in table.rows)
    assert long.startswith("each<8, add<BFloat16>>(int")
    assert (len(long), long[-1], short) == (66, "…", "aten::addmm")
