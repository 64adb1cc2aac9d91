"""From two sides' records to the comparison and its findings."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from iopath_bench.compare.judge.failures import Runs, failure_findings
from iopath_bench.compare.judge.pairs import Pair, Reading, pairs_of
from iopath_bench.compare.judge.ratios import ratios_of
from iopath_bench.compare.metrics import in_words, title_of
from iopath_bench.compare.record import Change, Comparison, Difference, Ratio, Side, TraitKind
from iopath_bench.compare.settings import CompareSettings
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, overall_status
from iopath_bench.core.record import Record

_SET_THE_CORES_SPEED = {"CPU", "CPU governor", "BIOS"}
_EXPLAINED_SHARE = 0.5
_MAX_TITLES = 5
_REPEAT = "save three runs or more of each in a folder, and compare the folders."
_STAGE_NAMES = {
    "step": "the training step itself",
    "storage": "reading from storage",
    "decode": "decoding",
    "copy": "the host-to-device copy",
}


def judge_comparison(
    old: Runs, new: Runs, settings: CompareSettings
) -> tuple[Comparison, list[Finding]]:
    pairs = list(pairs_of(old.runs, new.runs))
    both = [pair for pair in pairs if pair.old and pair.new]
    differences = _differences(old, new, both)
    same_cores = _SET_THE_CORES_SPEED.isdisjoint(one.name for one in differences)
    ratios = list(ratios_of(both, same_cores, settings))
    findings = failure_findings(old, new)
    findings += _of_figures(ratios)
    findings += _not_compared(pairs, {one.subject for one in findings if one.status != "warn"})
    # A tail that moved within its noise is the usual case, and no news.
    rates = [r for r, pair in zip(ratios, both, strict=True) if not pair.old[0].figure.is_tail]
    slower = [one for one in rates if one.change == "within-noise" and one.is_worse]
    change = _overall(findings, ratios, slower)
    if change not in ("regression", "inconclusive"):
        findings.append(_as_good(slower, settings))
    if stage := _explaining_stage(ratios, old.records[-1], new.records[-1]):
        message = f"{_STAGE_NAMES[stage]} limits the slower run, and moved with it."
        findings.append(Finding("compare.stage", "pass", stage, message))
    comparison = Comparison(
        old=_side(old),
        new=_side(new),
        change=change,
        ratios=tuple(ratios),
        differences=tuple(differences),
        explaining_stage=stage,
    )
    return comparison, findings


def _side(side: Runs) -> Side:
    hosts = ", ".join(sorted({run.machine.hostname for run in side.runs if run.machine})) or None
    latest = side.records[-1].started_at
    return Side(source=side.source, host=hosts, started_at=latest, run_count=len(side.runs))


def _differences(old: Runs, new: Runs, pairs: list[Pair]) -> list[Difference]:
    before = _facts(old, (one for pair in pairs for one in pair.old))
    after = _facts(new, (one for pair in pairs for one in pair.new))
    return [
        Difference(kind=kind, name=name, old=text, new=after[kind, name])
        for (kind, name), text in before.items()
        if after.get((kind, name), text) != text
    ]


def _facts(side: Runs, readings: Iterable[Reading]) -> dict[tuple[TraitKind, str], str]:
    texts: dict[tuple[TraitKind, str], set[str]] = defaultdict(set)
    for run in side.runs:
        for name, trait in run.traits.items():
            texts[trait.kind, name].add(trait.text)
    for name, text in (condition for one in readings for condition in one.figure.conditions):
        texts["setting", name].add(text)
    return {key: " or ".join(sorted(each)) for key, each in texts.items()}


def _overall(findings: list[Finding], ratios: list[Ratio], slower: list[Ratio]) -> Change:
    status = overall_status(findings) if findings else "pass"
    if status in ("fail", "unknown"):
        return "regression" if status == "fail" else "inconclusive"
    if any(one.change == "improvement" for one in ratios):
        return "improvement"
    return "within-noise" if slower else "unchanged"


def _of_figures(ratios: list[Ratio]) -> Iterator[Finding]:
    for one in ratios:
        title = title_of(one.metric, one.subject)
        if one.change == "regression":
            yield Finding("compare.regression", "fail", title, f"{_moved(one)}.")
        elif one.change == "inconclusive":
            doubt = "That may be noise, but the worst result is too far off to pass."
            yield Finding(
                "compare.inconclusive", "unknown", title, f"{_moved(one)}. {doubt}", _REPEAT
            )


def _as_good(slower: list[Ratio], settings: CompareSettings) -> Finding:
    if not slower:
        message = f"none got worse, beyond {units.percent(settings.min_change_fraction)} or noise."
        return Finding("compare.no-regression", "pass", "figures", message)
    most = max(slower, key=lambda one: abs(one.ratio - 1))
    message = f"{_moved(most)}, which is no more than healthy runs differ."
    return Finding(
        "compare.within-noise", "warn", title_of(most.metric, most.subject), message, _REPEAT
    )


def _moved(one: Ratio) -> str:
    old, new = (in_words(one.metric, value) for value in (one.old, one.new))
    way = "down" if one.ratio < 1 else "up"
    return f"{way} {units.percent(abs(one.ratio - 1))}, from {old} to {new}"


def _not_compared(pairs: list[Pair], explained: set[str]) -> Iterator[Finding]:
    """`explained` are the subjects that already keep it from passing."""
    if not any(pair.old and pair.new for pair in pairs):
        message = "the two have no figure in common."
        yield Finding(
            "compare.nothing", "unknown", "figures", message, "compare runs of one command."
        )
        return
    if unlike := sorted({name for pair in pairs for name in pair.unlike}):
        message = f"the runs differ in {units.series(unlike)}, so what rests on that is not judged."
        fix = "run both with the same flags and profile."
        yield Finding("compare.unlike", "unknown", "settings", message, fix)
    if cached := [pair for pair in pairs if pair.is_now_cached]:
        message = f"a cache now gave {_titles(cached)}, so the storage itself was not compared."
        yield Finding(
            "compare.cached", "unknown", "figures", message, "see the new record's report."
        )
    needed = [
        pair for pair in pairs if not all(one.figure.is_optional for one in pair.old + pair.new)
    ]
    if lost := [pair for pair in needed if not pair.new and pair.subject not in explained]:
        message = f"only the old run has {_titles(lost)}."
        yield Finding("compare.missing", "unknown", "figures", message, "measure the same in both.")
    if added := [pair for pair in needed if not pair.old]:
        yield Finding("compare.added", "warn", "figures", f"only the new run has {_titles(added)}.")


def _titles(pairs: list[Pair]) -> str:
    return units.series((f'"{pair.title}"' for pair in pairs), limit=_MAX_TITLES)


def _explaining_stage(found: Sequence[Ratio], old: Record, new: Record) -> str | None:
    """The stage that limits the slower run, if it moved the same way by enough."""
    by_key = {(one.metric, one.subject): one for one in found}
    delivered = by_key.get(("delivered_samples_per_s", ""))
    if delivered is None or delivered.interval.low <= 1 <= delivered.interval.high:
        return None
    slower = (new if delivered.ratio < 1 else old).feed
    if slower is None or delivered.change == "unchanged":
        return None
    limits = {"none": "step", "cpu": "decode", "workers": "decode", "transfer": "copy"}
    stage = limits.get(slower.bottleneck) or slower.bottleneck.partition("-")[0]
    moved = by_key.get(
        ("ceiling_samples_per_s", "") if stage == "step" else ("stage_samples_per_s", stage)
    )
    share = math.log(moved.ratio) / math.log(delivered.ratio) if moved else 0
    return stage if share >= _EXPLAINED_SHARE else None
