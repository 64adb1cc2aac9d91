"""What sets each node of one group apart from the others."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median

from iopath_bench.compare.judge import noise
from iopath_bench.compare.judge.fleet.rates import baseline_of
from iopath_bench.compare.metrics import in_words, title_of
from iopath_bench.compare.record import Norm, Reason
from iopath_bench.compare.runs import FAILED_REQUESTS, SavedRun
from iopath_bench.core import units
from iopath_bench.core.findings import Finding, Status
from iopath_bench.core.metrics import Conditions, Figure
from iopath_bench.core.profile_schema import Profile
from iopath_bench.traits import Trait

_RARE_FRACTION = 0.2
_MIN_FOR_A_MAJORITY = 3
_MAX_TITLES = 3


class Peers:
    def __init__(self, nodes: list[SavedRun], chance: float, profile: Profile) -> None:
        """`chance` is that of a false alarm for each figure of each node."""
        self.nodes, self._profile = nodes, profile
        self._traits: dict[str, Counter[Trait]] = defaultdict(Counter)
        self._asked: dict[tuple[str, str], Counter[Conditions]] = defaultdict(Counter)
        self._troubles, self._cached = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        figures: dict[tuple[str, str, Conditions], list[Figure]] = defaultdict(list)
        for node in nodes:
            for name, trait in node.traits.items():
                self._traits[name][trait] += 1
            self._troubles.update({(one.id, one.status) for one in node.troubles})
            for key, figure in node.figures.items():
                figures[*key, figure.asked].append(figure)
                self._cached[key] += figure.is_cached
                if not figure.is_optional:
                    self._asked[key][figure.asked] += 1
        series = {key: alike for key, alike in figures.items() if len(alike) > 1}
        self._baselines = {
            key: baseline_of(alike, chance, profile) for key, alike in series.items()
        }
        self.norms = tuple(map(_norm, series.values()))

    def usual_hardware(self) -> dict[str, Trait]:
        usual = ((name, counts.most_common(1)[0][0]) for name, counts in self._traits.items())
        return {name: trait for name, trait in usual if trait.kind == "hardware"}

    def shared_troubles(self) -> Iterator[tuple[Finding, int]]:
        """Each with how many nodes have it. They set no node apart, so each is said once."""
        examples = {(one.id, one.status): one for node in self.nodes for one in node.troubles}
        for key, finding in examples.items():
            if self._is_shared(finding):
                yield finding, self._troubles[key]

    def reasons_of(self, node: SavedRun) -> Iterator[Reason]:
        for find in (self._own_troubles, self._odd_traits, self._not_compared, self._odd_rates):
            yield from find(node)

    def _odd_rates(self, node: SavedRun) -> Iterator[Reason]:
        settings, failing = self._profile.compare, self._profile.fleet.fail_shortfall_fraction
        found = ((one, self._baselines.get((*key, one.asked))) for key, one in node.figures.items())
        pairs = [(usual, usual.shift_of(figure, self._profile)) for figure, usual in found if usual]
        changes = noise.changes_of([shift for _, shift in pairs], settings)
        for (baseline, shift), change in zip(pairs, changes, strict=True):
            limit, shortfall = (
                noise.max_passing_fall(shift.figure, settings),
                -math.expm1(-shift.fall),
            )
            is_fast = noise.score(shift.figure.metric, shift.new) > baseline.fast_above
            if is_fast and -shift.fall > limit and not noise.is_slight(shift, settings):
                is_alone = baseline.scores[1] <= baseline.fast_above
                doubt = " Either it is not like them, or they are all slow."
                yield _reason("warn" if is_alone else "unknown", shift, doubt, None)
            elif change == "regression":
                is_failing = shift.fall >= min(limit, noise.width_of(failing))
                yield _reason("fail" if is_failing else "warn", shift, "", shortfall)
            elif change == "inconclusive":
                doubt = " Noise may explain that, but it is too much to pass."
                yield _reason("unknown", shift, doubt, shortfall)

    def _is_shared(self, finding: Finding) -> bool:
        """A failure is always its node's own, however many have it."""
        count = self._troubles[finding.id, finding.status]
        if finding.id in FAILED_REQUESTS and count < len(self.nodes):
            return False
        is_usual = count >= _MIN_FOR_A_MAJORITY and count > _RARE_FRACTION * len(self.nodes)
        return (is_usual or 1 < count == len(self.nodes)) and finding.status == "warn"

    def _own_troubles(self, node: SavedRun) -> Iterator[Reason]:
        for one in node.troubles:
            # A rate that sits on a threshold warns on some nodes by chance; its series weighs it.
            is_chance = one.status == "warn" and one.id.startswith(("feed.", "storage.fading"))
            if not (is_chance or self._is_shared(one)):
                is_rarer = self._troubles[one.id, one.status] < len(self.nodes)
                status = "fail" if one.id in FAILED_REQUESTS and is_rarer else one.status
                yield Reason(status, one.subject, one.message)

    def _odd_traits(self, node: SavedRun) -> Iterator[Reason]:
        for name, trait in node.traits.items():
            devices = name.replace(" links", "s")
            if devices != name and devices in node.traits and self._more(node, devices):
                continue  # a missing device takes its link with it, and is said once
            counts = self._traits[name]
            usual, usual_count = counts.most_common(1)[0]
            is_rare = counts[trait] <= max(1, _RARE_FRACTION * counts.total())
            if more := self._more(node, name):
                if name not in self._profile.fleet.allow_less_hardware:
                    yield Reason("fail", name, f"{trait.text}, where its peers have {more.text}.")
            elif is_rare and usual_count > counts.total() / 2 and trait.differs_from(usual):
                yield Reason("warn", name, f"{trait.text}, where its peers have {usual.text}.")

    def _more(self, node: SavedRun, name: str) -> Trait | None:
        """What at least half as many peers have, if that is more. Fewer had an upgrade."""
        own, counts = node.traits[name], self._traits[name]
        if own.amount is None:
            return None
        common = (trait for trait, count in counts.most_common() if 2 * count >= counts[own])
        return next((trait for trait in common if own.is_less_than(trait)), None)

    def _not_compared(self, node: SavedRun) -> Iterator[Reason]:
        lacking, unlike = [], dict[str, str]()
        for key, counts in self._asked.items():
            usual = counts.most_common(1)[0][0]
            if (figure := node.figures.get(key)) is None:
                if 3 * counts.total() >= len(self.nodes) or not node.figures:
                    lacking.append(title_of(*key))
            elif figure.is_cached and self._cached[key] < counts.total():
                unlike["storage"] = "a cache gave its rates, and not every node's"
            elif counts[figure.asked] < self._profile.fleet.min_peers:
                own, theirs = dict(figure.asked), dict(usual)
                for name in (name for name in own | theirs if own.get(name) != theirs.get(name)):
                    unlike[name] = f"{own.get(name, 'unset')}, and not {theirs.get(name, 'unset')}"
        if lacking:
            titles = units.series(lacking, limit=_MAX_TITLES)
            yield Reason("unknown", "figures", f"it lacks {titles}, which its peers have.")
        for name, text in unlike.items():
            text += ", so what rests on that was not compared with its peers'."
            yield Reason("unknown", name, text)


def _norm(figures: list[Figure]) -> Norm:
    values = [one.value for one in figures]
    return Norm(
        metric=figures[0].metric,
        subject=figures[0].subject,
        node_count=len(values),
        median=median(values),
        lowest=min(values),
        highest=max(values),
    )


def _reason(status: Status, shift: noise.Shift, doubt: str, shortfall: float | None) -> Reason:
    figure, usual, own, *_ = shift
    name = title_of(figure.metric, figure.subject) + (
        f" ({figure.address})" if figure.address else ""
    )
    gap = f"{units.percent(abs(own / usual - 1))} {'below' if own < usual else 'above'}"
    text = f"{in_words(figure.metric, own)}, {gap} its peers' {in_words(figure.metric, usual)}."
    return Reason(status, name, text + doubt, shortfall)
