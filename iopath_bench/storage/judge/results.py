"""Whether fio's results stand, and what in them would hurt a training job."""

from collections.abc import Iterator
from statistics import fmean

from msgspec.structs import replace

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, note
from iopath_bench.storage.record import StorageResult, Sweep
from iopath_bench.storage.settings import StorageSettings

_BLOCKING_ENGINES = ("psync", "sync", "vsync", "pvsync", "pvsync2", "mmap")
_MIN_OPEN_FRACTION = 1 / 3  # of a file's time
_MIN_SAMPLES_TO_RUN_ON, _MIN_SAMPLES_TO_WARN = 5, 9
_FADED_FRACTION = 0.7
_WHY_RATES_FADE = "burst credit or a cache ran out, or the drive overheated."


def is_fading(result: StorageResult) -> bool:
    """Its rate is running down, as burst credit and caches do."""
    samples = result.samples_bytes_per_s
    if result.variation_fraction is None or len(samples) < _MIN_SAMPLES_TO_RUN_ON:
        return False
    first, last = _first_and_last_rates(result)
    return last < _FADED_FRACTION * first


def after_fading(earlier: StorageResult, later: StorageResult) -> StorageResult:
    """The later run stands. If its rate is back where it began, the fall was only noise."""
    burst_bytes_per_s = earlier.burst_bytes_per_s or _first_and_last_rates(earlier)[0]
    stayed_low = later.complete and later.bytes_per_s < _FADED_FRACTION * burst_bytes_per_s
    return replace(later, burst_bytes_per_s=burst_bytes_per_s) if stayed_low else later


def _first_and_last_rates(result: StorageResult) -> tuple[float, float]:
    samples = result.samples_bytes_per_s
    third = round(len(samples) / 3)
    return fmean(samples[:third]), fmean(samples[-third:])


def result_findings(results: list[StorageResult], settings: StorageSettings) -> Iterator[Finding]:
    for result in results:
        yield from _completeness(result)
        yield from _slow_opens(result, settings)
        yield from _unsteadiness(result, settings)
        if result.engine in _BLOCKING_ENGINES and (result.depth or 1) > 1:
            message = f"{result.engine} ignores iodepth={result.depth}, so the storage may do more."
            fix = "run it again with ioengine=libaio and direct=1."
            yield note("storage.depth-ignored", result.label, message, fix)
    if finished := sum(result.complete for result in results):
        message = f"{finished} of {units.count(len(results), 'job')} finished."
        yield Finding("storage.measured", "pass", "fio", message)


def _completeness(result: StorageResult) -> Iterator[Finding]:
    message = f"the output does not show {units.series(result.missing)}."
    if result.missing and result.complete:
        fix = "for all of it, save the whole output of `fio --output-format=json`."
        yield note("storage.partial", result.label, message, fix)
    elif result.missing:
        fix = "give fio's whole output, or at least the totals under `Run status group`."
        yield Finding("storage.missing", "unknown", result.label, message, fix)
    elif not result.complete:
        message = f"the fio job gave no result: {result.error}."
        fix = "look for I/O errors or kills in `dmesg` on that machine, and run it again."
        yield Finding("storage.failed", "fail", result.label, message, fix)


def _slow_opens(result: StorageResult, settings: StorageSettings) -> Iterator[Finding]:
    open_s = result.open_s or 0
    share = open_s * (result.read_iops or 0)
    if open_s >= settings.slow_open_s and share >= _MIN_OPEN_FRACTION:
        message = (
            f"opening and closing each takes {units.duration(open_s)}, "
            f"{units.percent(share)} of a reader's time. One big file does not show this."
        )
        fix = "pack the dataset into large shards, or read it with many more workers than cores."
        yield Finding("storage.slow-opens", "warn", "small files", message, fix)


def _unsteadiness(result: StorageResult, settings: StorageSettings) -> Iterator[Finding]:
    samples = result.samples_bytes_per_s
    if result.burst_bytes_per_s:
        first, later = map(units.bandwidth, (result.burst_bytes_per_s, result.bytes_per_s))
        message = (
            f"it began at {first} and fell, so it was run for longer. "
            f"The figures are for the later {later}."
        )
        fix = f"plan on that rate: {_WHY_RATES_FADE}"
        yield Finding("storage.burst", "warn", result.name, message, fix, advisory=True)
    if len(samples) >= _MIN_SAMPLES_TO_WARN and is_fading(result):
        first, last = map(units.bandwidth, _first_and_last_rates(result))
        message = f"it was still falling when the job ended, from {first} to {last}."
        fix = f"plan on the lower rate: {_WHY_RATES_FADE}"
        yield Finding("storage.fading", "warn", result.name, message, fix)
    elif (result.variation_fraction or 0) > settings.warn_variation_fraction:
        low, high = map(units.bandwidth, (min(samples), max(samples)))
        message = f"it swung between {low} and {high}."
        fix = "look for other load on this storage, or measure for longer: --profile thorough."
        yield Finding("storage.unsteady", "warn", result.name, message, fix, advisory=True)


def sweep_findings(sweep: Sweep | None) -> Iterator[Finding]:
    if sweep and sweep.bytes_per_s and sweep.enough_readers is None:
        message = "more readers still helped when the sweep ended, so its rate is a lower bound."
        fix = "raise storage.like.most_readers in a profile to go on."
        yield note("storage.more-readers", "--like", message, fix)
