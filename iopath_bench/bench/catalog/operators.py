"""The operators that `bench ops` has, under xpu-perf's names, and the shapes it tries them at."""

from typing import Literal

Family = Literal["gemm", "rows", "attention", "copy", "transfer", "collective"]

FAMILIES: dict[str, Family] = {
    "gemm": "gemm",
    **dict.fromkeys(("add", "sub", "mul", "div", "cast"), "rows"),
    **dict.fromkeys(("sin", "cos", "exp", "log", "sqrt", "gelu", "silu"), "rows"),
    **dict.fromkeys(("softmax", "layer_norm", "rms_norm"), "rows"),
    **dict.fromkeys(("reduce_sum", "reduce_max", "reduce_min"), "rows"),
    **dict.fromkeys(("chain_unfused", "chain_fused"), "rows"),
    "flash_attention": "attention",
    "device2device": "copy",
    **dict.fromkeys(("host2device", "device2host"), "transfer"),
    **dict.fromkeys(("all_reduce", "all_gather", "reduce_scatter", "all_to_all"), "collective"),
}
MATMULS = {op for op, family in FAMILIES.items() if family in ("gemm", "attention")}
OVER_A_LINK = {op for op, family in FAMILIES.items() if family in ("transfer", "collective")}
_ROWS = ("batch_size", "dim_size")
SIZES: dict[Family, tuple[str, ...]] = {
    "gemm": ("M", "K", "N"),
    "attention": ("batch_size", "q_head_num", "kv_head_num", "q_len", "head_dim"),
    **dict.fromkeys(("rows", "copy", "transfer", "collective"), _ROWS),
}

# From a shape that shows only the launch, to one far larger than any cache.
GPU_SHAPES: dict[Family, list[tuple[int, ...]]] = {
    "gemm": [(1, 4096, 4096), (128, 4096, 4096), (1024, 4096, 4096), (8192, 8192, 8192)],
    "rows": [(1, 1024), (131_072, 1024)],
    "attention": [(1, 32, 8, 512, 128), (1, 32, 8, 8192, 128)],
    "copy": [(1, 1024), (524_288, 1024)],
    "transfer": [(1, 1024), (131_072, 1024)],
    "collective": [(64, 1024), (131_072, 1024)],
}
CPU_SHAPES: dict[Family, list[tuple[int, ...]]] = {
    "gemm": [(1, 2048, 2048), (1024, 1024, 1024)],
    "rows": [(1, 1024), (2048, 1024)],
    "attention": [(1, 8, 2, 512, 64)],
    "copy": [(1, 1024), (16_384, 1024)],
    "transfer": [(2048, 1024)],
    "collective": [(64, 1024), (2048, 1024)],
}
