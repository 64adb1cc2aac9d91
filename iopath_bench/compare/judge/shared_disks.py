"""Other users can halve a shared disk's bandwidth for a moment. A slower disk slows every job."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from iopath_bench.compare.judge.noise import max_passing_fall, score
from iopath_bench.compare.judge.pairs import Pair
from iopath_bench.compare.record import Ratio
from iopath_bench.compare.settings import CompareSettings

_BANDWIDTH = "storage_read_bytes_per_s"


def with_lone_dips_as_noise(
    pairs: Sequence[Pair], ratios: Sequence[Ratio], settings: CompareSettings
) -> list[Ratio]:
    """Passes a bandwidth that is a disk's only inconclusive read rate, if their mean passes."""
    disks = defaultdict[tuple[str, str], list[int]](list)
    for index, pair in enumerate(pairs):
        if _is_one_read_rate_of_a_shared_disk(pair):
            disks[pair.new[0].host, pair.new[0].figure.place].append(index)
    judged = list(ratios)
    for indices in disks.values():
        dips = [index for index in indices if ratios[index].change == "inconclusive"]
        if [ratios[index].metric for index in dips] != [_BANDWIDTH]:
            continue
        mean_fall = fmean(_fall(ratios[index]) for index in indices)
        if mean_fall <= max_passing_fall(pairs[dips[0]].new[0].figure, settings):
            judged[dips[0]] = replace(ratios[dips[0]], change="within-noise")
    return judged


def _is_one_read_rate_of_a_shared_disk(pair: Pair) -> bool:
    """Repeats on either side are better evidence of the noise than other jobs are."""
    if len(pair.old) > 1 or len(pair.new) > 1 or pair.unlike or pair.is_now_cached:
        return False
    is_a_read_rate = pair.metric in (_BANDWIDTH, "storage_read_iops")
    return is_a_read_rate and pair.new[0].figure.noise == "shared_storage"


def _fall(ratio: Ratio) -> float:
    return score(ratio.metric, ratio.old) - score(ratio.metric, ratio.new)
