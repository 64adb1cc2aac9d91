"""The fixes for a starved job, and what it takes to feed one GPU."""

import math
from collections.abc import Iterator

from iopath_bench.core import units
from iopath_bench.core.record import Record
from iopath_bench.pipeline.record.feed import Feed, FeedVerdict
from iopath_bench.pipeline.record.fixes import Fix, Limit, best_fix
from iopath_bench.report.findings import find
from iopath_bench.report.view import Block, Facts, Table

_LIMITS: dict[Limit, str] = {
    "cpu": "the CPU",
    "workers": "the number of workers",
    "storage": "storage",
    "gpu-decoder": "the GPU's decoder",
}
_FIXES_EXPLAINED = 2
_FED_FRACTION = 0.05
_FULLY_FED = "Then only the training loop itself would limit."


def cause_rows(record: Record, feed: FeedVerdict) -> Iterator[tuple[str, str]]:
    if cause := find(record, "feed.cause"):
        yield "Cause", cause.message
        if any(fix.helps for fix in feed.fixes):
            yield from _best_fix_rows(feed)
        elif cause.fix:
            yield "Try", cause.fix.removeprefix("try ")  # as in a record saved by 0.1.0


def _best_fix_rows(feed: FeedVerdict) -> Iterator[tuple[str, str]]:
    """The best of all, and the best that needs no other hardware."""
    best = best_fix(feed.fixes), best_fix(fix for fix in feed.fixes if fix.change)
    for label, fix in zip(("Fix", "Or"), dict.fromkeys(filter(None, best)), strict=False):
        gain = f"about {_predicted(fix)} samples/s"
        if rate := fix.measured_samples_per_s:
            gain = f"{units.number(rate)} samples/s, measured"
        yield label, f"{fix.title} ({fix.how}): {gain}. {_what_is_left(fix, feed)}"


def _what_is_left(fix: Fix, feed: FeedVerdict) -> str:
    """The rate has the last word, and the model names a limit only where it foresaw that rate."""
    low, high = fix.predicted_range.low, fix.predicted_range.high
    if fix.limited_next_by == "consumer" and feed.ceiling_samples_per_s is None:
        is_fed = fix.samples_per_s > (1 - _FED_FRACTION) * high  # which is an estimated ceiling
        return _FULLY_FED if is_fed else "Some time would still be lost."
    lost = 1 - fix.samples_per_s / (feed.ceiling_samples_per_s or math.inf)
    if lost < _FED_FRACTION:
        return _FULLY_FED
    if low <= fix.samples_per_s <= high and fix.limited_next_by != "consumer":
        return f"Then {_LIMITS[fix.limited_next_by]} would limit."
    return f"{units.percent(lost)} would still be lost."


def fixes_view(feed: FeedVerdict) -> Iterator[Block]:
    if not feed.fixes:
        return
    is_verified = any(fix.measured_samples_per_s for fix in feed.fixes)
    header = ["fix", "predicted", "range", *["measured"] * is_verified, ""]
    rows = [
        [
            fix.title,
            _predicted(fix),
            f"{units.number(fix.predicted_range.low)} to {units.number(fix.predicted_range.high)}"
            if fix.helps or fix.measured_samples_per_s
            else "",
            *[units.number(fix.measured_samples_per_s) if fix.measured_samples_per_s else ""]
            * is_verified,
            _comment(fix),
        ]
        for fix in feed.fixes
    ]
    yield Table(header, rows, text_columns=1)
    if notes := list(_notes([fix for fix in feed.fixes if fix.helps])):
        yield Facts(notes)


def _comment(fix: Fix) -> str:
    if fix.helps:
        return fix.how
    return "did not help" if fix.measured_samples_per_s else "will not help"


def _predicted(fix: Fix) -> str:
    """Rounding must not take it out of its range, and so past the ceiling."""
    rounded = float(f"{fix.predicted_samples_per_s:.3g}")
    return units.number(min(rounded, fix.predicted_range.high))


def _notes(helpful: list[Fix]) -> Iterator[tuple[str, str]]:
    """Every side effect, and the code of the best few."""
    with_code = [fix for fix in helpful if fix.code][:_FIXES_EXPLAINED]
    for fix in helpful:
        lines = [f"{fix.side_effect}."] if fix.side_effect else []
        lines += [f"  {line}" for line in (fix.code or "").splitlines() if fix in with_code]
        for index, line in enumerate(lines):
            yield "" if index else fix.id.removeprefix("loader-"), line


def needs_rows(feed: Feed) -> Iterator[tuple[str, str]]:
    if feed.needs is None or feed.consumer == "cpu":
        return
    needs = feed.needs

    def times(count: int) -> str:
        parts = [
            f"{count * needs.cores:,.1f} cores" if needs.cores else "",
            units.bandwidth(count * needs.storage_bytes_per_s),
            f"{units.number(count * needs.files_per_s)} files/s" if needs.files_per_s else "",
        ]
        return units.series(list(filter(None, parts)))

    together = f"; {feed.rank_count} need {times(feed.rank_count)}" if feed.rank_count > 1 else ""
    yield "Needs", f"with this loader, each GPU needs about {times(1)}{together}"
