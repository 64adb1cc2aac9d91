"""Sets `bench ops` beside Triton's do_bench and a plain timed copy, on a GPU."""

import statistics
import time

import torch
from triton.testing import do_bench

import iopath_bench

MAX_S = 60
REST_S = 0.5
REPEATS = 5


def do_bench_s(run):
    """From rest, as iopath times it: a gemm reaches the power limit, and then slows."""
    times_s = []
    for _ in range(REPEATS):
        time.sleep(REST_S)
        times_s.append(do_bench(run) / 1000)
    print(f"do_bench gave {min(times_s) * 1e6:,.1f} to {max(times_s) * 1e6:,.1f} µs.")
    return statistics.median(times_s)


def plain_copy_s(target, source):
    target.copy_(source)
    torch.cuda.synchronize()
    began_s = time.perf_counter()
    for _ in range(20):
        target.copy_(source, non_blocking=True)
    torch.cuda.synchronize()
    return (time.perf_counter() - began_s) / 20


def main() -> bool:
    record = iopath_bench.bench_ops()
    times_s = {case.label: case.latency_s for case in record.benchmarks}
    left, right = torch.randn(2, 8192, 8192, dtype=torch.bfloat16, device="cuda")
    source, target = torch.randn(2, 524_288, 1024, dtype=torch.bfloat16, device="cuda")
    pinned = source[:131_072].cpu().pin_memory()
    references = {
        "gemm bfloat16 8192×8192×8192": (do_bench_s(lambda: left @ right), 0.03),
        "device2device bfloat16 524288×1024": (do_bench_s(lambda: target.copy_(source)), 0.03),
        "host2device bfloat16 131072×1024": (plain_copy_s(target[:131_072], pinned), 0.05),
    }
    misses = record.duration_s > MAX_S or record.status != "pass"
    for label, (reference_s, tolerance) in references.items():
        gap = times_s[label] / reference_s - 1
        misses |= abs(gap) > tolerance
        print(
            f"{label}: {times_s[label] * 1e6:,.1f} µs against {reference_s * 1e6:,.1f}, {gap:+.1%}"
        )
    nearest = max(case.peak_fraction or 0 for case in record.benchmarks)
    print(
        f"The sweep took {record.duration_s:.0f} s: {record.status}, up to {nearest:.0%} of a peak."
    )
    return not misses
