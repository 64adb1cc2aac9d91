"""Real measurements, and what the diagnosis is to conclude from them.

    python -m tests.pipeline.golden.cases [RECORD…]

adds or replaces the cases of those records, such as the ones that `python -m benchmarks fault-lab
--keep FOLDER` leaves, and writes expected.txt anew. Each line that it changes needs a reason.
"""

import gzip
import json
import re
import sys
from pathlib import Path

import msgspec

from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record import Record
from iopath_bench.data.catalog import loaders_for
from iopath_bench.pipeline.judge.diagnosis import diagnose
from iopath_bench.pipeline.record.feed import Feed

MEASUREMENTS = Path(__file__).with_name("measurements.json.gz")
EXPECTED = Path(__file__).with_name("expected.txt")
CONCLUSIONS = (
    *("ceiling_samples_per_s", "delivered_samples_per_s", "first_epoch_samples_per_s"),
    *("starved_fraction", "starved_interval", "starved_is_lower_bound", "inconclusive"),
    *("bottleneck", "stages", "fixes", "needs", "supplies", "cold_reads"),
    "restarting_samples_per_s",
)
_PROFILE = load_profile()
_ANONYMOUS = {"hostname": "node1", "kernel": "6.8.0"} | dict.fromkeys(
    ("hardware_id", "boot_id", "booted_at")
)
_FOLDER = re.compile(r'/(?:work|tmp|root|home|var)/(?:[^"\s:,]*/)?')


def saved_records():
    return msgspec.json.decode(gzip.decompress(MEASUREMENTS.read_bytes()), type=dict[str, Record])


def expected_summaries():
    cases = (text.partition("\n") for text in EXPECTED.read_text().strip().split("\n\n"))
    return {name: summary for name, _, summary in cases}


def diagnosed(record):
    feed = record.feed
    loaders = loaders_for(feed.dataset.kind, feed.framework) if isinstance(feed, Feed) else None
    return diagnose(record, _PROFILE, loaders=loaders)


def summary_of(feed, findings):
    verdict = next(one.status for one in findings if one.id == "feed.starvation")
    lost = "an unknown share" if feed.starved_fraction is None else f"{feed.starved_fraction:.1%}"
    lines = [f"verdict     {verdict}, {lost} lost", f"bottleneck  {feed.bottleneck}"]
    lines += sorted(
        f"finding     {one.id}: {one.status}{', advisory' * one.advisory}" for one in findings
    )
    for fix in feed.fixes:
        measured, span = fix.measured_samples_per_s, fix.predicted_range
        lines.append(
            f"fix         {fix.id} ({fix.title}): {fix.predicted_samples_per_s:,.0f} samples/s, "
            + (f"{span.low:,.0f} to {span.high:,.0f}, " if fix.helps else "")
            + (f"measured {measured:,.0f}, " if measured else "")
            + (f"then {fix.limited_next_by}" if fix.helps else "no help")
        )
    return "\n".join(f"  {line}" for line in lines)


def _measurements_in(saved):
    """With no conclusion that a test could echo, and nothing that tells of the machine's owner."""
    feed = {name: value for name, value in saved["feed"].items() if name not in CONCLUSIONS}
    was_cached = saved["feed"].get("cold_reads") in ("from-cache", "from-memory")
    if was_cached and not any(trial["name"] == "first-epoch" for trial in feed["trials"]):
        feed["cache"] = "cold"
    for trial in feed["trials"]:
        trial["steps"] = trial["steps"] if trial["name"] == "delivered" else trial["steps"][-1:]
    for seen in (feed.get("evidence", {}), *(trial["evidence"] for trial in feed["trials"])):
        if idle_steal := seen.pop("idle_steal_cores", None):
            seen["stolen_cores"] += idle_steal
            seen["other_cores"] += idle_steal
            seen["free_cores"] = max(0, seen["free_cores"] - idle_steal)
    for rank in feed.get("ranks", ()):
        del rank["starved_fraction"]
    record = {name: saved[name] for name in ("format", "version", "command", "volume", "storage")}
    record |= {"started_at": "", "settings": {}, "links": saved["links"], "feed": feed}
    record["machine"] = saved["machine"] | _ANONYMOUS
    return json.loads(_FOLDER.sub("/data/", json.dumps(record)))


def refresh(paths):
    cases = json.loads(gzip.decompress(MEASUREMENTS.read_bytes())) if MEASUREMENTS.exists() else {}
    cases |= {path.stem: _measurements_in(json.loads(path.read_bytes())) for path in paths}
    text = json.dumps(dict(sorted(cases.items())), separators=(",", ":"))
    MEASUREMENTS.write_bytes(gzip.compress(text.encode(), mtime=0))
    summaries = (
        f"{name}\n{summary_of(*diagnosed(record)[:2])}\n"
        for name, record in saved_records().items()
    )
    EXPECTED.write_text("\n".join(summaries))


if __name__ == "__main__":
    refresh(map(Path, sys.argv[1:]))
