"""From one of iopath's own fio runs to its result."""

import statistics
from itertools import pairwise

from msgspec.structs import replace

from iopath_bench.process.children import how_it_ended
from iopath_bench.storage.measure.fio.jobs import FioJob
from iopath_bench.storage.measure.fio.process import FioOutcome
from iopath_bench.storage.measure.fio_output.groups import results_of
from iopath_bench.storage.measure.fio_output.messages import trouble_in
from iopath_bench.storage.record import StorageResult

_MIN_SAMPLES = 3
_MIN_REQUESTS_IN_A_SAMPLE = 16
_LONGEST_QUOTE = 160


def result_of(job: FioJob, outcome: FioOutcome) -> StorageResult:
    """A result needs all to agree: fio's report, its messages and its exit code."""
    results = list(results_of(outcome.reports[-1].run)) if outcome.reports else []
    result = results[0] if results else StorageResult(name=job.name, complete=False)
    if outcome.return_code < 0:
        error: str | None = f"fio {how_it_ended(outcome.return_code)}"
    else:
        error = result.error or trouble_in(outcome.messages) or _bad_ending(outcome, result)
    if error:
        return StorageResult(name=job.name, complete=False, error=error, job_text=job.text)
    samples = _samples(job, outcome) if "time_based" in job.options else ()
    read_bytes = (result.read_bytes_per_s or 0) * (result.runtime_s or 0)
    return replace(
        result,
        job_text=job.text,
        samples_bytes_per_s=samples,
        variation_fraction=_variation(samples, job, result),
        storage_read_fraction=min(1, outcome.fetched_bytes / read_bytes) if read_bytes else None,
    )


def _bad_ending(outcome: FioOutcome, result: StorageResult) -> str | None:
    if outcome.return_code == 0 and result.complete:
        return None
    last_words = outcome.messages.strip().rpartition("\n")[2][:_LONGEST_QUOTE]
    return f"fio {how_it_ended(outcome.return_code)}" + (f" ({last_words})" if last_words else "")


def _samples(job: FioJob, outcome: FioOutcome) -> tuple[float, ...]:
    """Up to the planned end: after it, the queue only drains."""
    totals = [(0.0, 0.0)]
    for report in outcome.reports:
        if totals[-1][0] + job.report_every_s / 2 < report.runtime_s <= job.planned_s:
            totals.append((report.runtime_s, report.byte_count))
    return tuple(
        round((later_bytes - earlier_bytes) / (later_s - earlier_s))
        for (earlier_s, earlier_bytes), (later_s, later_bytes) in pairwise(totals)
    )


def _variation(samples: tuple[float, ...], job: FioJob, result: StorageResult) -> float | None:
    """With few requests in each interval, the samples show only when they happened to end."""
    requests = ((result.read_iops or 0) + (result.write_iops or 0)) * job.report_every_s
    least = max(_MIN_REQUESTS_IN_A_SAMPLE, 2 * (result.threads or 1) * (result.depth or 1))
    if len(samples) < _MIN_SAMPLES or requests < least or not any(samples):
        return None
    return statistics.stdev(samples) / statistics.fmean(samples)
