"""Prometheus text, for node_exporter's textfile collector."""

from contextlib import suppress
from datetime import datetime
from typing import get_args

from iopath_bench.core.findings import Status
from iopath_bench.report.exposition import Exposition
from iopath_bench.report.formats import Report


def render(report: Report) -> bytes:
    page = Exposition(report.record)
    add_report(page, report)
    return page.text()


def add_report(page: Exposition, report: Report) -> None:
    record = report.record
    for status in get_args(Status):
        page.gauge("status", "1 for the run's status.", record.status == status, status=status)
    with suppress(ValueError):  # a record from elsewhere may hold any text there
        started_s = datetime.fromisoformat(record.started_at).timestamp()
        page.gauge("finished_timestamp_s", "When it was saved.", started_s + record.duration_s)
    page.gauge("complete", "0 for a run that was cut short, or still goes on.", record.complete)
    for check in record.checks:
        state = check.status or check.outcome
        page.gauge("check", "1, with each check's state.", 1, check=check.name, status=state)
    for one in record.findings:
        if one.status != "pass" and not one.advisory:
            labels = {"id": one.id, "status": one.status, "subject": one.subject}
            page.gauge("finding", "1 for each finding that counts, and is no pass.", 1, **labels)
    for name, version in report.versions.items():
        page.gauge("version_info", "1, with each version.", 1, part=name, version=version)
    for figure in report.figures:
        metric = report.metrics[figure.metric]
        labels = {metric.label: figure.subject} if metric.label else {}
        labels |= {"address": figure.address} if figure.address else {}
        page.gauge(figure.metric, metric.meaning, figure.value, **labels)
    for row in report.rows:
        if row.kind == "ratio":
            labels = {"metric": row.name, "subject": row.subject, "change": row.status}
            page.gauge("compared_ratio", "New over old.", row.value, **labels)
