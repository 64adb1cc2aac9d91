"""The folders of labelled images that `accuracy` is scored on."""

import os

from iopath_bench.bench.record.models import Tier
from iopath_bench.bench.settings import AccuracySettings
from iopath_bench.core.errors import InputError, unknown_name


def find_tiers(settings: AccuracySettings) -> tuple[Tier, ...]:
    data, weights = settings.data, settings.tiers
    if not (data and os.path.isdir(data)):
        raise InputError(
            f"{data} is not a folder." if data else "accuracy needs labelled images.",
            f"give --data a folder of class folders, or of tiers: {', '.join(weights)}.",
        )
    data = os.path.abspath(data)
    paths = {one.name: one.path for one in os.scandir(data) if one.is_dir() and one.name[0] != "."}
    tiers = tuple(Tier(name=n, path=paths[n], weight=w) for n, w in weights.items() if n in paths)
    if tiers and (unknown := paths.keys() - weights.keys()):
        raise unknown_name("tier", min(unknown), weights)
    return tiers or (Tier(name="all", path=data, weight=1),)
