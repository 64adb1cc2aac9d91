import csv
import json

import pytest
from msgspec.structs import replace

from iopath_bench import InputError, bench_ops
from iopath_bench.bench import kind
from iopath_bench.bench.kinds.ops.judge import with_bounds
from iopath_bench.bench.kinds.ops.xpu_perf import xpu_perf_files
from iopath_bench.bench.messages import Measured
from tests.support.benches import by_id, quick
from tests.support.records import gemm


@pytest.fixture
def ops(scripted, tmp_path):
    def run(workload, name="workload.json", **options):
        figures = {"attempts": 1, "latency_s": 1e-3, "read_bytes": 8, "flops": 2}
        scripted(lambda job: [Measured(replace(case, **figures)) for case in job.cases])
        text = workload if isinstance(workload, str) else json.dumps(workload)
        (tmp_path / name).write_text(text)
        return bench_ops(workload=tmp_path / name, profile=quick(), **options)

    return run


def test_xpu_perfs_workload_is_expanded_and_its_csv_written(ops, tmp_path):
    case = {"arg_type": "default", "dtype": ["float32", "float8"], "M": [1, 8], "K.N": [[4, 16]]}
    record = ops({"cases": [case]}, "gemm.json", xpu_perf_csv=tmp_path / "csv")
    reasons = [one.skipped for one in record.benchmarks]
    assert reasons == [*[None] * 2, *["iopath has no dtype float8."] * 2]
    with (tmp_path / "csv/gemm-torch.csv").open() as file:
        assert [(row["M"], row["N"]) for row in csv.DictReader(file)] == [("1", "16"), ("8", "16")]


def test_what_iopath_lacks_is_named(ops):
    rows = {"batch_size": 1, "dim_size": 4}
    record = ops({"topk": [{"k": 1}], "add": [rows | {"stride": 2}, rows, {"batch_size": 1}]})
    topk, strided, plain, shapeless = (case.skipped for case in record.benchmarks)
    assert ("topk" in topk, "stride" in strided, "dim_size" in shapeless) == (True, True, True)
    assert (plain, by_id(record)["ops.unknown"].status) == (None, "warn")
    assert ops({"topk": [{"k": 1}]}).status == "unknown"


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ('{"cases": [', "not JSON"),
        ("[1]", "not an xpu-perf workload"),
        ('{"gemm": [{"K.N": [1, 2]}]}', "lists of 2 values"),
        (json.dumps({"gemm": [dict.fromkeys("MKN", tuple(range(100)))]}), "1,000,000 cases"),
    ],
    ids=range(4),
)
def test_a_bad_workload_is_refused(ops, text, phrase):
    with pytest.raises(InputError, match=phrase):
        ops(text)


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
    cases, findings = kind.judged([gemm(*timing, card) for timing in timings], quick().bench)
    assert [case.bound for case in cases] == ["compute", "memory", "launch", "compute"]
    assert cases[0].peak_fraction == pytest.approx(0.794, abs=0.001)
    assert [one.id for one in findings] == ["ops.beyond-peak", "ops.measured"]
    [unknown] = with_bounds([gemm(*timings[0], "A new card")])
    assert (unknown.peak_fraction, unknown.bound) == (None, None)
