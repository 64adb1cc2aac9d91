"""What each figure of a feed is called, and how it is written."""

from iopath_bench.core import units
from iopath_bench.core.metrics import Metric

METRICS = {
    "ceiling_samples_per_s": Metric("ceiling", units.rate, "Training that never waits for input."),
    "delivered_samples_per_s": Metric("delivered", units.rate, "Training fed by the real loader."),
    "first_epoch_samples_per_s": Metric("first epoch", units.rate, "Delivered from a cold cache."),
    "start_up_s": Metric("start-up", units.duration, "A job's time before steady training."),
    "stage_samples_per_s": Metric(
        "{} stage", units.rate, "One stage of the input, alone.", "stage"
    ),
    "starved_fraction": Metric(
        "starved fraction", units.percent, "Time lost to input.", "bottleneck"
    ),
    "predicted_samples_per_s": Metric(
        "{}, predicted", units.rate, "A fix's predicted rate.", "fix"
    ),
    "verified_samples_per_s": Metric("{}, measured", units.rate, "A fix's measured rate.", "fix"),
}
