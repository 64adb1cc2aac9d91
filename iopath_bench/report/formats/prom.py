"""Prometheus text, for node_exporter's textfile collector."""

from datetime import datetime
from typing import get_args

from iopath_bench.compare.figures import figures_of
from iopath_bench.core.findings import Status
from iopath_bench.core.metrics import METRICS
from iopath_bench.core.record import Record
from iopath_bench.report.exposition import Exposition
from iopath_bench.traits import versions_of


def render(record: Record) -> bytes:
    page = Exposition(record)
    add_record(page, record)
    return page.text()


def add_record(page: Exposition, record: Record) -> None:
    for status in get_args(Status):
        page.gauge("status", "1 for the run's status.", record.status == status, status=status)
    if (started_s := _seconds(record.started_at)) is not None:
        page.gauge("finished_timestamp_s", "When it was saved.", started_s + record.duration_s)
    page.gauge("complete", "0 for a run that was cut short, or still goes on.", record.complete)
    for check in record.checks:
        state = check.status or check.outcome
        page.gauge("check", "1, with each check's state.", 1, check=check.name, status=state)
    for one in record.findings:
        if one.status != "pass" and not one.advisory:
            labels = {"id": one.id, "status": one.status, "subject": one.subject}
            page.gauge("finding", "1 for each finding that counts, and is no pass.", 1, **labels)
    for name, version in versions_of(record).items():
        page.gauge("version_info", "1, with each version.", 1, part=name, version=version)
    for figure in figures_of(record):
        metric = METRICS[figure.metric]
        labels = {metric.label: figure.subject} if metric.label else {}
        labels |= {"address": figure.address} if figure.address else {}
        page.gauge(figure.metric, metric.meaning, figure.value, **labels)
    for ratio in record.comparison.ratios if record.comparison else ():
        labels = {"metric": ratio.metric, "subject": ratio.subject, "change": ratio.change}
        page.gauge("compared_ratio", "New over old.", ratio.ratio, **labels)


def _seconds(moment: str) -> float | None:
    try:
        return datetime.fromisoformat(moment).timestamp()
    except ValueError:
        return None
