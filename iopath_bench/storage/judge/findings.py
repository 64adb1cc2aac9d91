"""Whether fio's results stand, and what in them would hurt a training job."""

from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.storage.judge.bursts import first_and_last_rates, is_fading
from iopath_bench.storage.record import StorageResult, Sweep
from iopath_bench.storage.settings import StorageSettings

_SHARE_OF_A_FILES_TIME = 1 / 3
_MIN_SAMPLES_FOR_A_TREND = 9


def result_findings(results: list[StorageResult], settings: StorageSettings) -> Iterator[Finding]:
    for result in results:
        if result.complete:
            yield from _slow_opens(result, settings)
            yield from _spent_burst(result)
            yield from _unsteadiness(result, settings)
        elif result.missing:
            yield Finding(
                id="storage.missing",
                status="unknown",
                subject=result.label,
                message=f"the output does not show {units.series(list(result.missing))}.",
                fix="give fio's whole output, or at least the totals under `Run status group`.",
            )
        else:
            yield Finding(
                id="storage.failed",
                status="fail",
                subject=result.label,
                message=f"the fio job gave no result: {result.error}.",
                fix="look for I/O errors or kills in `dmesg` on that machine, and run it again.",
            )
    if finished := sum(result.complete for result in results):
        message = f"{finished} of {units.count(len(results), 'job')} finished."
        yield Finding(id="storage.measured", status="pass", subject="fio", message=message)


def _slow_opens(result: StorageResult, settings: StorageSettings) -> Iterator[Finding]:
    if result.open_s is None or not result.read_iops:
        return
    share = result.open_s * result.read_iops
    if result.open_s >= settings.slow_open_s and share >= _SHARE_OF_A_FILES_TIME:
        yield Finding(
            id="storage.slow-opens",
            status="warn",
            subject="small files",
            message=f"opening and closing each takes {units.duration(result.open_s)}, "
            f"{units.percent(share)} of a reader's time. One big file does not show this.",
            fix="pack the dataset into large shards, or read it with many more workers than cores.",
        )


def _spent_burst(result: StorageResult) -> Iterator[Finding]:
    if result.burst_bytes_per_s:
        yield Finding(
            id="storage.burst",
            status="warn",
            subject=result.name,
            message=f"it began at {units.bandwidth(result.burst_bytes_per_s)} and fell, so it was "
            f"run for longer. The figures are for the later {units.bandwidth(result.bytes_per_s)}.",
            fix="plan on that rate: burst credit or a cache ran out, or it got hot.",
            advisory=True,
        )


def _unsteadiness(result: StorageResult, settings: StorageSettings) -> Iterator[Finding]:
    samples = result.samples_bytes_per_s
    if result.variation_fraction is None:
        return
    if len(samples) >= _MIN_SAMPLES_FOR_A_TREND and is_fading(result):
        first, last = map(units.bandwidth, first_and_last_rates(result))
        yield Finding(
            id="storage.fading",
            status="warn",
            subject=result.name,
            message=f"it was still falling when the job ended, from {first} to {last}.",
            fix="plan on the lower rate: burst credit or a cache ran out, or it got hot.",
        )
        return
    if result.variation_fraction > settings.warn_variation_fraction:
        yield Finding(
            id="storage.unsteady",
            status="warn",
            subject=result.name,
            message=f"it swung between {units.bandwidth(min(samples))} and "
            f"{units.bandwidth(max(samples))}.",
            fix="look for other load on this storage, or measure for longer: --profile thorough.",
            advisory=True,
        )


def sweep_findings(sweep: Sweep | None) -> Iterator[Finding]:
    if sweep and sweep.bytes_per_s and sweep.enough_readers is None:
        yield Finding(
            id="storage.more-readers",
            status="pass",
            subject="--like",
            message="more readers still helped when the sweep ended, so its rate is a lower bound.",
            fix="raise storage.like.most_readers in a profile to go on.",
            advisory=True,
        )
