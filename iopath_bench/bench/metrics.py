"""What each figure of a benchmark is called, and how it is written."""

from iopath_bench.core import units
from iopath_bench.core.metrics import Metric, less_is_better


def _of_a_case(field: str, meaning: str) -> Metric:
    name, _, unit = field.rpartition("_")
    if less_is_better(field):
        say = units.size if unit == "bytes" else units.duration
        return Metric(f"{{}}, {name.replace('_', ' ')}", say, meaning, "case")
    return Metric(f"{{}}, {field}", units.number, meaning, "case")


CASE_FIELDS = {
    "step_s": "The time of one optimiser step.",
    "flops_per_s": "The FLOPS of each rank.",
    "peak_memory_bytes": "Peak memory: on a GPU, of its tensors; on a CPU, of the process.",
    "samples_per_joule": "Samples for each joule that the GPU itself draws.",
    "samples_per_price": "Samples for one unit of the currency of --price.",
    "p50_s": "The median latency.",
    "p90_s": "The 90th percentile of the latency.",
    "p99_s": "The 99th percentile of the latency.",
    "cold_start_s": "The time from the start of the process to its first result.",
    "efficiency_fraction": "Scaling efficiency, against the run with the fewest ranks.",
    "communication_fraction": "The share of their rate that ranks lose by training together.",
    "recovery_s": "The time from a killed rank to the next step.",
}
METRICS = {
    "case_samples_per_s": Metric("{}", units.rate, "A benchmark's rate.", "case"),
    "case_largest_batch": Metric("{}", units.number, "The largest batch that trains.", "case"),
    "case_accuracy_fraction": Metric("{}", "{:.1%}".format, "Accuracy, weighted by tier.", "case"),
    **{f"case_{field}": _of_a_case(field, meaning) for field, meaning in CASE_FIELDS.items()},
    "op_flops_per_s": Metric("{}", units.flops, "An operator's FLOPS.", "case"),
    "op_bytes_per_s": Metric("{}", units.bandwidth, "An operator's memory bandwidth.", "case"),
    "op_latency_s": Metric("{}", units.duration, "An operator's mean time.", "case"),
    **{
        f"llm_{name}": Metric(f"{{}}, {title}", say, meaning, "case")
        for name, title, say, meaning in (
            (
                "output_tokens_per_s",
                "tokens",
                units.rate,
                "Output tokens of all requests together.",
            ),
            (
                "output_chunks_per_s",
                "chunks",
                units.rate,
                "Chunks, where the server counts no tokens.",
            ),
            ("requests_per_s", "requests", units.rate, "Requests that succeeded."),
            (
                "good_requests_per_s",
                "goodput",
                units.rate,
                "Requests that met every latency limit.",
            ),
            (
                "prefill_tokens_per_s",
                "prefill",
                units.rate,
                "Prompt tokens, over the time to first token.",
            ),
            ("decode_tokens_per_s", "decode", units.rate, "Output tokens of one request."),
            ("failed_requests", "failed", units.number, "Requests that failed in any way."),
        )
    },
    **{
        f"llm_{name}_{cut}_s": Metric(
            f"{{}}, {cut} {title}", units.duration, f"The {title}.", "case"
        )
        for name, title in (
            ("first_token", "time to first token"),
            ("output_token", "time per output token"),
            ("end_to_end", "end-to-end latency"),
        )
        for cut in ("p50", "p90", "p99")
    },
}
