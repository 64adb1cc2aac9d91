"""The benchmarks' traces and exports replace earlier ones, and no other file."""

import pytest

from benchmarks.rigs.running import PROJECT
from benchmarks.rigs.servers import chat_server
from iopath_bench import InputError, MeasurementError, bench_llm, bench_ops, load_record
from iopath_bench.bench.exports import write_files
from iopath_bench.bench.kinds.llm.llmperf import llmperf_files
from iopath_bench.bench.kinds.ops.xpu_perf import xpu_perf_files
from iopath_bench.core.overwriting import PROFILER_TRACES, require_replaceable
from iopath_bench.core.profiles import load_profile

SAVED = PROJECT / "tests/promises/records/format-1"


@pytest.mark.parametrize("name", ["step.json", "step.json.gz"])
def test_the_profilers_trace_may_be_replaced(tmp_path, name):
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        torch.ones(2).sum()
    profiler.export_chrome_trace(str(tmp_path / name))
    assert require_replaceable(tmp_path / name, PROFILER_TRACES).size_bytes


def test_an_export_is_refused_before_the_run(tmp_path):
    (tmp_path / "mine").write_text("{}")
    for name in ("gemm-torch.csv", "m_5_2_summary.json"):
        (tmp_path / name).symlink_to("mine")
    with pytest.raises(InputError, match=r"gemm-torch\.csv"):
        bench_ops("gemm", xpu_perf_csv=tmp_path)
    with chat_server() as address, pytest.raises(InputError, match="m_5_2_summary"):
        bench_llm(address, input_tokens=5, output_tokens=2, requests=1, results_dir=tmp_path)


def test_exports_replace_earlier_ones_and_no_file_that_appeared_meanwhile(tmp_path):
    llm, ops = (load_record(SAVED / f"{name}.json.gz") for name in ("llm", "ops"))
    files = llmperf_files(llm.benchmarks, load_profile().bench.llm, llm.started_at, {})
    files |= xpu_perf_files(ops.benchmarks, ops.machine)
    for _ in range(2):
        write_files(tmp_path, files)
    (mine := tmp_path / next(iter(files))).write_text("mine")
    with pytest.raises(MeasurementError, match="not an earlier output"):
        write_files(tmp_path, files)
    assert mine.read_text() == "mine"
