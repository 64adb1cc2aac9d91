"""Error counters. Only growth raises an alarm: a count since boot has no date."""

from collections import Counter
from collections.abc import Iterable, Iterator

from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.pcie.judge import devices
from iopath_bench.pcie.judge.hops import Hop
from iopath_bench.pcie.settings import LinkSettings

_NOUNS = {
    "fatal": "fatal error",
    "non-fatal": "non-fatal error",
    "correctable": "correctable error",
    "replay": "replay",
    "recovery": "retraining",
}
_AER = ("fatal", "non-fatal", "correctable")


def stability_findings(
    hops: Iterable[Hop], watched_s: float | None, settings: LinkSettings
) -> Iterator[Finding]:
    for hop in hops:
        # The end that receives a bad packet counts it, so a card's fault may show only at its port.
        ends = [end for end in (hop.device, hop.port) if end]
        grown = sum((Counter(end.error_growth) for end in ends), Counter[str]())
        logged = sum((Counter(end.error_counts) for end in ends), Counter[str]())
        subject = devices.subject_of(hop.gpu or hop.device)
        if grown and watched_s:
            status = _severity(grown, watched_s, settings)
            yield Finding(
                id="link.errors-growing",
                status=status,
                subject=subject,
                message=f"its link logged {_counted(grown)} in {units.duration(watched_s)}.",
                fix="a healthy link may log that few; watch for longer to be sure."
                if status == "pass"
                else "the signal is poor: reseat it with its riser or cable, and see `dmesg`.",
                advisory=status == "pass",
            )
        elif old := Counter({kind: logged[kind] for kind in _AER if logged[kind]}):
            since = f", and none in the last {units.duration(watched_s)}" if watched_s else ""
            yield Finding(
                id="link.errors-logged",
                status="pass",
                subject=subject,
                message=f"its link has logged {_counted(old)} since boot{since}.",
                fix="to see whether they still grow, add `--watch 60` while it is busy.",
                advisory=True,
            )


def _severity(grown: Counter[str], watched_s: float, settings: LinkSettings) -> Status:
    if grown["fatal"]:
        return "fail"
    # One bad packet shows as a correctable error at one end and a replay at the other.
    is_frequent = max(grown.values()) > settings.tolerated_errors_per_s * watched_s
    return "warn" if grown["non-fatal"] or is_frequent else "pass"


def _counted(counts: Counter[str]) -> str:
    return units.series(
        [units.count(counts[kind], _NOUNS[kind]) for kind in _NOUNS if counts[kind]]
    )
