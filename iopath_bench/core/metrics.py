"""What a figure is, what each is called, and how it is written."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from iopath_bench.core import units
from iopath_bench.core.structs import Interval

Noise = Literal["none", "copy", "step", "loading", "cpu_operator", "storage", "shared_storage"]
Conditions = tuple[tuple[str, str], ...]


class Figure(NamedTuple):
    metric: str
    value: float
    subject: str = ""
    address: str = ""
    noise: Noise | None = None
    """Which noise floor applies to it. `None` for one that is not compared."""
    margin_fraction: float = 0
    """How uncertain its own run showed it to be."""
    conditions: Conditions = ()
    """The settings that must be the same for two of it to be alike."""
    cpu_reference_s: float | None = None
    """The CPU speed reference, for a figure that the cores' speed sets."""
    chosen: frozenset[str] = frozenset()
    """The conditions that nobody asked for. Figures that differ in one are still compared."""
    place: str = ""
    """The mount point that it was read from."""
    resolution: float = 0
    """A difference up to this, in its own unit, is ignored."""
    is_tail: bool = False
    """It rests on a few extreme events, and so varies far more than a rate."""
    is_optional: bool = False
    """A sound repeat may lack it."""
    is_cached: bool = False
    """A cache gave it, in place of the storage that it is meant to show."""
    is_incidental: bool = False
    """It did not limit its run, so only a fall well beyond noise counts."""

    @property
    def asked(self) -> Conditions:
        return tuple((n, "auto" if n in self.chosen else text) for n, text in self.conditions)

    def as_tail(self, resolution: float) -> "Figure":
        return self._replace(is_tail=True, is_optional=True, resolution=resolution)


class Metric(NamedTuple):
    title: str
    """`{}` stands for the figure's subject."""
    say: Callable[[float], str]
    meaning: str
    label: str = ""
    """What its subject is."""


def margin_of(interval: Interval | None) -> float:
    """Half its width, as a share of its middle."""
    if interval is None or interval.high <= 0:
        return 0
    return (interval.high - interval.low) / (interval.high + max(0, interval.low))


def _rate(per_s: float) -> str:
    return f"{units.number(per_s)}/s"


def _of_fio(way: str, title: str) -> dict[str, Metric]:
    return {
        f"storage_{way}_{unit}": Metric(title + more, say, f"{meaning} ({way}).", "fio_job")
        for unit, more, say, meaning in (
            ("bytes_per_s", "", units.bandwidth, "A fio job's speed"),
            ("iops", "", _rate, "A fio job's requests each second"),
            ("p99_s", ", p99", units.duration, "The 99th percentile of a fio job's latency"),
        )
    }


def _of_a_case(field: str, meaning: str) -> Metric:
    name, _, unit = field.rpartition("_")
    if less_is_better(field):
        say = units.size if unit == "bytes" else units.duration
        return Metric(f"{{}}, {name.replace('_', ' ')}", say, meaning, "case")
    return Metric(f"{{}}, {field}", units.number, meaning, "case")


def less_is_better(metric: str) -> bool:
    """Times and sizes."""
    return metric.endswith(("_s", "_bytes")) and not metric.endswith("_per_s")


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
    "case_samples_per_s": Metric("{}", _rate, "A benchmark's rate.", "case"),
    "case_largest_batch": Metric("{}", units.number, "The largest batch that trains.", "case"),
    "case_accuracy_fraction": Metric("{}", "{:.1%}".format, "Accuracy, weighted by tier.", "case"),
    **{f"case_{field}": _of_a_case(field, meaning) for field, meaning in CASE_FIELDS.items()},
    "op_flops_per_s": Metric("{}", units.flops, "An operator's FLOPS.", "case"),
    "op_bytes_per_s": Metric("{}", units.bandwidth, "An operator's memory bandwidth.", "case"),
    "op_latency_s": Metric("{}", units.duration, "An operator's mean time.", "case"),
    **{
        f"llm_{name}": Metric(f"{{}}, {title}", say, meaning, "case")
        for name, title, say, meaning in (
            ("output_tokens_per_s", "tokens", _rate, "Output tokens of all requests together."),
            ("output_chunks_per_s", "chunks", _rate, "Chunks, where the server counts no tokens."),
            ("requests_per_s", "requests", _rate, "Requests that succeeded."),
            ("good_requests_per_s", "goodput", _rate, "Requests that met every latency limit."),
            (
                "prefill_tokens_per_s",
                "prefill",
                _rate,
                "Prompt tokens, over the time to first token.",
            ),
            ("decode_tokens_per_s", "decode", _rate, "Output tokens of one request."),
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
    "link_bytes_per_s": Metric(
        "slowest {} link", units.bandwidth, "The bandwidth of a device's PCIe path.", "kind"
    ),
    "copy_bytes_per_s": Metric(
        "slowest copy to a GPU", units.bandwidth, "Pinned host-to-device copy."
    ),
    **_of_fio("read", "fio {}"),
    **_of_fio("write", "fio {}, writing"),
    **_of_fio("mixed", "fio {}, both ways"),
    "storage_sync_p99_s": Metric(
        "fio {}, syncing, p99",
        units.duration,
        "The 99th percentile of an fsync's latency.",
        "fio_job",
    ),
    "gpu_temperature_c": Metric("GPU temperature", units.number, "A GPU's temperature, when idle."),
    "gpu_corrected_errors": Metric(
        "corrected errors", units.number, "ECC, since the driver loaded."
    ),
    "gpu_uncorrected_errors": Metric(
        "uncorrected errors", units.number, "ECC, since the driver loaded."
    ),
    "gpu_active_nvlinks": Metric("active NVLinks", units.number, "NVLinks that are up."),
    "ceiling_samples_per_s": Metric("ceiling", _rate, "Training that never waits for input."),
    "delivered_samples_per_s": Metric("delivered", _rate, "Training fed by the real loader."),
    "first_epoch_samples_per_s": Metric("first epoch", _rate, "Delivered from a cold cache."),
    "start_up_s": Metric("start-up", units.duration, "A job's time before steady training."),
    "stage_samples_per_s": Metric("{} stage", _rate, "One stage of the input, alone.", "stage"),
    "starved_fraction": Metric(
        "starved fraction", units.percent, "Time lost to input.", "bottleneck"
    ),
    "predicted_samples_per_s": Metric("{}, predicted", _rate, "A fix's predicted rate.", "fix"),
    "verified_samples_per_s": Metric("{}, measured", _rate, "A fix's measured rate.", "fix"),
}


def title_of(metric: str, subject: str) -> str:
    known = METRICS.get(metric)
    title = known.title if known else metric
    return title.format(subject) if "{}" in title else f"{title} {subject}".strip()


def in_words(metric: str, value: float) -> str:
    return (METRICS[metric].say if metric in METRICS else units.number)(value)
