import csv
import json

import pytest
import torch

from iopath_bench.bench.catalog.operators import FAMILIES, SIZES
from iopath_bench.bench.judge.operators import operator_findings, with_bounds
from iopath_bench.bench.report.exports.xpu_perf import xpu_perf_files
from tests.support.records import gemm

QUICKLY = "[bench.ops]\ncase_s = 0.001"


@pytest.fixture
def ops(iopath, tmp_path):
    def run(workload, *flags, name="workload.json"):
        (tmp_path / name).write_text(
            workload if isinstance(workload, str) else json.dumps(workload)
        )
        (tmp_path / "quickly.toml").write_text(QUICKLY)
        options = ("--workload", name, "--profile", "quickly.toml", "--device", "cpu", "--json")
        return iopath("bench", "ops", *options, *flags)

    return run


def small(op):
    sizes = dict(zip(SIZES[FAMILIES[op]], (6, 4, 2, 40, 8), strict=False))
    return [{"dtype": "float32", **sizes}]


def test_every_operator_gives_the_right_result(ops):
    """The fused chain is left to the GPU: compiling it for a CPU takes a minute."""
    names = [op for op in FAMILIES if FAMILIES[op] != "transfer" and op != "chain_fused"]
    outcome = ops({op: small(op) for op in names})
    assert [(c["op"], c["is_correct"]) for c in outcome.record["benchmarks"]] == [
        (op, True) for op in names
    ]
    reduce = next(case for case in outcome.record["benchmarks"] if case["op"] == "all_reduce")
    assert (len(reduce["rank_latencies_s"]), reduce["bus_bytes"], outcome.code) == (2, 96, 0)


def test_a_wrong_result_fails_and_a_crash_costs_one_case(ops, iopath):
    iopath.plant(
        "import os, sys\n"
        "if 'iopath_bench.process' in sys.orig_argv:\n"
        "    import torch\n"
        "    gelu = torch.nn.functional.gelu\n"
        "    torch.nn.functional.gelu = lambda x: 1.001 * gelu(x)\n"
        "    torch.cos = lambda x: os.abort()"
    )
    outcome = ops({op: small(op) for op in ("gelu", "cos", "add")})
    gelu, cos, add = outcome.record["benchmarks"]
    assert (gelu["is_correct"], add["is_correct"], outcome.code) == (False, True, 1)
    assert "SIGABRT" in cos["error"]


def test_xpu_perfs_workload_is_expanded_and_its_csv_written(ops, tmp_path):
    case = {"arg_type": "default", "dtype": ["float32", "float8"], "M": [1, 8], "K.N": [[4, 16]]}
    outcome = ops({"cases": [case]}, "--xpu-perf-csv", "csv", name="gemm.json")
    assert [one["skipped"] for one in outcome.record["benchmarks"]] == [
        *[None] * 2,
        *["iopath has no dtype float8."] * 2,
    ]
    with (tmp_path / "csv/gemm-torch.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["M"], row["calc_flops"]) for row in rows] == [("1", "128"), ("8", "1024")]


def test_what_iopath_lacks_is_named(ops):
    paged = small("flash_attention")[0] | {"block_size": 16}
    outcome = ops({"topk": [{"k": 1}], "flash_attention": [paged], "add": [{"batch_size": 1}]})
    reasons = [case["skipped"] for case in outcome.record["benchmarks"]]
    assert ["topk" in reasons[0], "block_size" in reasons[1], "dim_size" in reasons[2]] == [
        True
    ] * 3
    assert (outcome.code, outcome.finding("ops.unknown")["status"]) == (3, "warn")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('{"cases": [', "not JSON"),
        ("[1]", "no workload"),
        ('{"gemm": [{"K.N": [1, 2]}]}', "lists of 2 values"),
        (json.dumps({"gemm": [dict.fromkeys("MKN", tuple(range(100)))]}), "1,000,000 cases"),
    ],
    ids=range(4),
)
def test_a_bad_workload_is_refused(ops, text, phrase):
    ops(text).assert_error(2, phrase)


def test_its_formulas_give_xpu_perfs_published_row():
    case = gemm((1, 4096, 4096), 46.694e-6, "NVIDIA GeForce RTX 3090")
    [row] = csv.DictReader(
        xpu_perf_files(with_bounds([case]), None)["gemm-torch.csv"].decode().splitlines()
    )
    assert (row["read_bytes(B)"], row["calc_flops_power(tflops)"]) == ("33562624", "0.719")
    assert float(row["mem_bw(GB/s)"]) == pytest.approx(718.947, abs=0.02)


def test_each_case_is_set_against_what_bounds_it():
    card = "NVIDIA H100 80GB HBM3"
    timings = [
        ((8192,) * 3, 1.4e-3),
        ((1, 8192, 8192), 50e-6),
        ((64,) * 3, 6e-6),
        ((8192,) * 3, 1e-3),
    ]
    cases = with_bounds([gemm(*timing, card) for timing in timings])
    assert [case.bound for case in cases] == ["compute", "memory", "launch", "compute"]
    assert cases[0].peak_fraction == pytest.approx(0.794, abs=0.001)
    assert [one.id for one in operator_findings(cases)] == ["ops.beyond-peak", "ops.measured"]
    [unknown] = with_bounds([gemm(*timings[0], "A new card")])
    assert (unknown.peak_fraction, unknown.bound) == (None, None)


@pytest.mark.gpu
def test_on_a_gpu_every_result_is_right_and_none_is_beyond_the_peak(iopath):
    record = iopath("bench", "ops", "--ranks", 1, "--json").record
    assert {case["is_correct"] for case in record["benchmarks"]} == {True}
    # After a loader's test, this process is itself another user of the GPU.
    expected = {"ops.shared-gpu"} if torch.cuda.is_initialized() else set()
    assert {one["id"] for one in record["findings"] if one["status"] != "pass"} == expected
