from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from iopath_bench.core.findings import WORST_FIRST, Finding
from iopath_bench.core.record import Record
from iopath_bench.report.text import printable
from iopath_bench.report.view import Block, Findings, Headline
from iopath_bench.system.record.pci import normal_address


def find(record: Record, *ids: str) -> Finding | None:
    return next((finding for finding in record.findings if finding.id in ids), None)


def unfinished_headline(record: Record) -> Headline:
    stop = find(record, "run.failed", "run.interrupted")
    reason = stop.message if stop else "the run was still going when this was saved."
    return Headline(record.status, "UNFINISHED", f"{record.command}: {reason}")


def verdict_line(record: Record, view: Sequence[Block]) -> str:
    """With the first finding that sets the status, unless the headline already gives it."""
    headline = view[0]
    assert isinstance(headline, Headline)
    line = f"{headline.label} {headline.text}"
    counting = (one for one in record.findings if one.status == record.status and not one.advisory)
    if record.status != "pass" and (first := next(counting, None)) and first.message not in line:
        line += f" {first.subject}: {first.message}"
    return printable(line)


def findings_view(record: Record, *, already_shown: tuple[str, ...] = ()) -> Iterator[Block]:
    """What counts comes first. A pass is shown only where it has advice to give."""
    shown = [
        finding
        for finding in record.findings
        if (finding.status != "pass" or finding.fix)
        and finding.id not in (*already_shown, "run.failed", "run.interrupted")
    ]
    if shown:
        in_order = sorted(shown, key=lambda f: (f.advisory, WORST_FIRST.index(f.status)))
        yield Findings(_without_repeats(in_order))


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """Eight idle GPUs are one line, and a remedy follows only the last of the lines it fits."""
    subjects: dict[Finding, list[str]] = {}
    for finding in findings:
        subjects.setdefault(replace(finding, subject=""), []).append(finding.subject)
    merged = [replace(finding, subject=_joined(names)) for finding, names in subjects.items()]
    next_fixes = [finding.fix for finding in merged[1:]] + [None]
    return [
        replace(finding, fix=None) if finding.fix == next_fix else finding
        for finding, next_fix in zip(merged, next_fixes, strict=True)
    ]


def _joined(subjects: list[str]) -> str:
    """As "GPU 0000:06:00.0, 0000:07:00.0": a noun is not repeated."""
    parts = (subject.rpartition(" ") for subject in subjects)
    nouns = ["", *(noun if normal_address(last) else "" for noun, _, last in parts)]
    return ", ".join(
        subject.removeprefix(f"{previous} ")
        for subject, previous in zip(subjects, nouns, strict=False)
    )
