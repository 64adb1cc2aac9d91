"""xpu-perf's CSV: one file for each operator, in its columns and units."""

import csv
import io
from collections.abc import Sequence

from iopath_bench.bench.catalog.operators import OVER_A_LINK
from iopath_bench.bench.record.operators import OpCase
from iopath_bench.report.formats.csv import as_text
from iopath_bench.system.record.machine import Machine

_PROVIDER = "torch"


def xpu_perf_files(cases: Sequence[OpCase], machine: Machine | None) -> dict[str, bytes]:
    ran = [case for case in cases if case.bytes_per_s]
    cpu = (machine and machine.cpu_model) or "CPU"
    return {
        f"{op}-{_PROVIDER}.csv": _file([case for case in ran if case.op == op], cpu)
        for op in dict.fromkeys(case.op for case in ran)
    }


def _file(cases: list[OpCase], cpu: str) -> bytes:
    names = list(dict.fromkeys(name for case in cases for name in case.arguments))
    rows = [
        {"sku_name": as_text(case.device_name or cpu), "op_name": case.op, "provider": _PROVIDER}
        | {"arg_type": "default", "dtype": case.dtype}
        | {name: case.arguments.get(name, 0) for name in names}
        | (_concurrent if case.op in OVER_A_LINK else _compute)(case)
        for case in cases
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _compute(case: OpCase) -> dict[str, object]:
    microseconds, flops, moved = 1e6 * (case.latency_s or 0), case.flops or 0, case.moved_bytes
    return {
        "latency(us)": round(microseconds, 3),
        "read_bytes(B)": case.read_bytes,
        "write_bytes(B)": case.write_bytes,
        "io_bytes(B)": moved,
        "mem_bw(GB/s)": round(moved / microseconds / 1e3, 3),
        "calc_flops": flops,
        "calc_flops_power(tflops)": round(flops / microseconds / 1e6, 3),
        "calc_mem_ratio": round(flops / moved, 3),
        "kernels": "",
    }


def _concurrent(case: OpCase) -> dict[str, object]:
    each_us = [1e6 * seconds for seconds in case.rank_latencies_s or [case.latency_s or 0]]
    size = case.moved_bytes
    bus_size = size if case.bus_bytes is None else round(case.bus_bytes)
    speeds, bus_speeds = ([round(n / us / 1e3, 3) for us in each_us] for n in (size, bus_size))
    return {
        "latency(us)": round(max(each_us), 3),
        "algo_size(B)": size,
        "bus_size(B)": bus_size,
        "algo_bw(GB/s)": min(speeds),
        "bus_bw(GB/s)": min(bus_speeds),
        "kernels": "",
        "algo_bw_sum(GB/s)": round(sum(speeds), 3),
        "bus_bw_sum(GB/s)": round(sum(bus_speeds), 3),
        "latency_list(us)": [round(us, 3) for us in each_us],
        "algo_bw_list(GB/s)": speeds,
        "bus_bw_list(GB/s)": bus_speeds,
    }
