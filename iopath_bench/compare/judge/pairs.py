"""Sets each figure of the old side beside its like on the new side."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from iopath_bench.compare.metrics import title_of
from iopath_bench.compare.runs import SavedRun
from iopath_bench.core.metrics import Conditions, Figure


class Reading(NamedTuple):
    host: str
    figure: Figure


@dataclass(frozen=True)
class Pair:
    """One of its sides is empty where only the other has the figure."""

    metric: str
    subject: str
    old: list[Reading]
    new: list[Reading]

    @property
    def title(self) -> str:
        return title_of(self.metric, self.subject)

    @property
    def unlike(self) -> set[str]:
        """The settings that were asked to differ."""
        return _unlike(self.old, self.new) if self.old and self.new else set()

    @property
    def is_now_cached(self) -> bool:
        """Its storage may have got slower unseen."""
        before, after = ([one.figure.is_cached for one in side] for side in (self.old, self.new))
        return bool(before and after) and all(after) and not any(before)


_Repeats = dict[tuple[Conditions, str], list[Reading]]
"""Of one figure, by what was asked and where. Only those are repeats of each other."""


def pairs_of(old: Iterable[SavedRun], new: Iterable[SavedRun]) -> Iterator[Pair]:
    before, after = _readings(old), _readings(new)
    for metric, subject in before | after:
        olds, news = before[metric, subject], after[metric, subject]
        paired: set[Reading] = set()
        for own in olds.values():
            partners = _partners(own, olds, news)
            paired.update(partners)
            yield Pair(metric, _told_apart(subject, own, olds), own, partners)
        for own in news.values():
            if paired.isdisjoint(own):
                yield Pair(metric, _told_apart(subject, own, olds | news), [], own)


def _readings(runs: Iterable[SavedRun]) -> dict[tuple[str, str], _Repeats]:
    readings: dict[tuple[str, str], _Repeats] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        host = run.machine.hostname if run.machine else ""
        for key, figure in run.figures.items():
            readings[key][figure.asked, figure.place].append(Reading(host, figure))
    return readings


def _partners(own: list[Reading], olds: _Repeats, news: _Repeats) -> list[Reading]:
    """Its like in the same place, or else in a new place, or else what has no like of its own."""

    def places_of_its_like(runs: list[Reading]) -> set[str]:
        return {place for (_, place), others in olds.items() if not _unlike(others, runs)}

    like = [(place, runs) for (_, place), runs in news.items() if not _unlike(own, runs)]
    found = (
        [runs for place, runs in like if place == own[0].figure.place]
        or [runs for place, runs in like if place not in places_of_its_like(runs)]
        or [runs for runs in news.values() if not places_of_its_like(runs)][:1]
    )
    return [reading for runs in found for reading in runs]


def _unlike(old: list[Reading], new: list[Reading]) -> set[str]:
    """`--workers 8` is like a run that chose 8, and two runs that each chose are alike."""
    first, second = old[0].figure, new[0].figure
    asked, got = (
        set(first.asked) ^ set(second.asked),
        set(first.conditions) ^ set(second.conditions),
    )
    return {name for name, _ in asked} & {name for name, _ in got}


def _told_apart(subject: str, own: list[Reading], repeats: _Repeats) -> str:
    """Where a side holds the figure under several settings, its subject names enough of them."""
    figure, telling = own[0].figure, []
    others = [(*asked, ("on", place)) for asked, place in repeats]
    for fact in (*figure.asked, ("on", figure.place)):
        if fact[1] and any(fact not in facts for facts in others):
            telling.append(" ".join(fact))
            others = [facts for facts in others if fact in facts]
    return f"{subject} ({', '.join(telling)})".strip() if telling else subject
