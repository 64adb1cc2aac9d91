"""What sets each node of one group apart from the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from iopath_bench.compare.judge.failures import FAILED_REQUESTS
from iopath_bench.compare.judge.fleet.nodes import Node
from iopath_bench.compare.judge.fleet.rates import Series
from iopath_bench.compare.record import Oddity
from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.core.metrics import Conditions, Figure, title_of
from iopath_bench.core.profile_schema import Profile
from iopath_bench.traits import Trait

_RARE_FRACTION = 0.2
_MIN_FOR_A_MAJORITY = 3
_MAX_TITLES = 3


class Peers:
    def __init__(self, nodes: list[Node], chance: float, profile: Profile) -> None:
        """`chance` is that of a false alarm for each figure of each node."""
        self.nodes, self._settings = nodes, profile.fleet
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
        self.series = {
            key: Series(alike, chance, profile) for key, alike in figures.items() if alike[1:]
        }

    def usual_hardware(self) -> dict[str, Trait]:
        usual = ((name, counts.most_common(1)[0][0]) for name, counts in self._traits.items())
        return {name: trait for name, trait in usual if trait.kind == "hardware"}

    def shared_troubles(self) -> Iterator[tuple[Finding, int]]:
        """Each with how many nodes have it. They set no node apart, so each is said once."""
        examples = {(one.id, one.status): one for node in self.nodes for one in node.troubles}
        for key, finding in examples.items():
            if self._is_shared(finding):
                yield finding, self._troubles[key]

    def oddities_of(self, node: Node) -> list[Oddity]:
        found = [*self._own_troubles(node), *self._odd_traits(node), *self._not_compared(node)]
        for key, figure in node.figures.items():
            if series := self.series.get((*key, figure.asked)):
                found += series.outlying(figure)
        return found

    def _is_shared(self, finding: Finding) -> bool:
        """A failure is always its node's own, however many have it."""
        count = self._troubles[finding.id, finding.status]
        if finding.id in FAILED_REQUESTS and count < len(self.nodes):
            return False
        is_usual = count >= _MIN_FOR_A_MAJORITY and count > _RARE_FRACTION * len(self.nodes)
        return (is_usual or 1 < count == len(self.nodes)) and finding.status == "warn"

    def _own_troubles(self, node: Node) -> Iterator[Oddity]:
        for one in node.troubles:
            # A rate that sits on a threshold warns on some nodes by chance; its series weighs it.
            is_chance = one.status == "warn" and one.id.startswith(("feed.", "storage.fading"))
            if not (is_chance or self._is_shared(one)):
                is_rarer = self._troubles[one.id, one.status] < len(self.nodes)
                status = "fail" if one.id in FAILED_REQUESTS and is_rarer else one.status
                yield Oddity(status=status, name=one.subject, text=one.message)

    def _odd_traits(self, node: Node) -> Iterator[Oddity]:
        for name, trait in node.traits.items():
            devices = name.replace(" links", "s")
            if devices != name and devices in node.traits and self._more(node, devices):
                continue  # a missing device takes its link with it, and is said once
            counts = self._traits[name]
            usual, usual_count = counts.most_common(1)[0]
            is_rare = counts[trait] <= max(1, _RARE_FRACTION * counts.total())
            if more := self._more(node, name):
                if name not in self._settings.allow_less_hardware:
                    text = f"{trait.text}, where its peers have {more.text}."
                    yield Oddity(status="fail", name=name, text=text)
            elif is_rare and usual_count > counts.total() / 2 and trait.differs_from(usual):
                text = f"{trait.text}, where its peers have {usual.text}."
                yield Oddity(status="warn", name=name, text=text)

    def _more(self, node: Node, name: str) -> Trait | None:
        """What at least half as many peers have, if that is more. Fewer had an upgrade."""
        own, counts = node.traits[name], self._traits[name]
        if own.amount is None:
            return None
        common = (trait for trait, count in counts.most_common() if 2 * count >= counts[own])
        return next((trait for trait in common if own.is_less_than(trait)), None)

    def _not_compared(self, node: Node) -> Iterator[Oddity]:
        lacking, unlike = [], dict[str, str]()
        for key, counts in self._asked.items():
            usual = counts.most_common(1)[0][0]
            if (figure := node.figures.get(key)) is None:
                if 3 * counts.total() >= len(self.nodes) or not node.figures:
                    lacking.append(title_of(*key))
            elif figure.is_cached and self._cached[key] < counts.total():
                unlike["storage"] = "a cache gave its rates, and not every node's"
            elif counts[figure.asked] < self._settings.least_peers:
                own, theirs = dict(figure.asked), dict(usual)
                for name in (name for name in own | theirs if own.get(name) != theirs.get(name)):
                    unlike[name] = f"{own.get(name, 'unset')}, and not {theirs.get(name, 'unset')}"
        if lacking:
            more = [f"{len(lacking) - _MAX_TITLES} more"] * (len(lacking) > _MAX_TITLES)
            text = f"it lacks {units.series(lacking[:_MAX_TITLES] + more)}, which its peers have."
            yield Oddity(status="unknown", name="figures", text=text)
        for name, text in unlike.items():
            text += ", so what rests on that was not compared with its peers'."
            yield Oddity(status="unknown", name=name, text=text)
