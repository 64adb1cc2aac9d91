"""Tries the best fixes. One that cannot run is named, and the next best takes its place."""

from collections.abc import Callable, Iterator

from iopath_bench.core.errors import IopathError
from iopath_bench.core.findings import Finding
from iopath_bench.pipeline.record.feed import Feed
from iopath_bench.pipeline.record.fixes import Fix
from iopath_bench.pipeline.saturate.trials import Trials
from iopath_bench.system.run import not_measured


def try_best_fixes(
    feed: Callable[[], Feed], trials: Trials, count: int, time_fixes: Callable[[list[Fix]], None]
) -> Iterator[Finding]:
    """`feed` gives the results so far."""
    helpful = [fix for fix in feed().fixes if fix.helps and fix.change]
    for fix in helpful:
        if not trials.can_try(fix):
            yield not_measured(
                "feed.not-verified",
                fix.id,
                "there is no place for its shards on the data's file system.",
                "give --scratch a folder there, outside the dataset.",
            )
    candidates = list(filter(trials.can_try, helpful))

    def untried() -> list[Fix]:
        tried = {trial.fix for trial in feed().trials}
        return [fix for fix in candidates[:count] if fix.id not in tried]

    while fixes := untried():
        try:
            time_fixes(fixes)
        except IopathError as error:
            for failed in untried()[:1]:  # a worker takes them in order
                candidates.remove(failed)
                yield not_measured("feed.not-verified", failed.id, error.message, error.hint)
