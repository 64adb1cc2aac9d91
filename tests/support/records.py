from iopath_bench.bench.record.operators import OpCase
from iopath_bench.core.record import FORMAT, Record
from tests.support.feeds import machine


def record(command, **fields):
    basics = {
        "format": FORMAT,
        "version": "0",
        "started_at": "2026-01-01T00:00:00+00:00",
        "settings": {},
        "machine": machine(),
        "complete": True,
    }
    return Record(command=command, **basics | fields)


def gemm(sizes, latency_s, card, launch_s=8e-6):
    m, k, n = sizes
    return OpCase(
        op="gemm",
        device="cuda",
        device_name=card,
        dtype="bfloat16",
        arguments=dict(zip("MKN", sizes, strict=True)),
        attempts=1,
        latency_s=latency_s,
        launch_s=launch_s,
        read_bytes=2 * (m * k + k * n),
        write_bytes=2 * m * n,
        flops=2 * m * k * n,
    )
