"""Runs `saturate --verify` under every planted fault, and prints how it did as Markdown.

It needs root, and 2 cores or, with --gpu, a GPU. --only picks the cases whose name holds a word,
and --keep saves their records. --no-verify scores the causes alone.
"""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.rigs.fault_cases import CASES, GPU_CASES, Case, fault_lab
from iopath_bench.data.formats.images import make_jpeg

PROFILE = Path(__file__).with_suffix(".toml")
GPU_PROFILE = PROFILE.with_stem("fault_lab_gpu")
IMAGE_COUNT = 1024
MIN_RIGHT_FRACTION = 0.95
MIN_GAIN = 1.2
MAX_MEDIAN_ERROR, MAX_ERROR = 0.10, 0.25
MAX_ERROR_ON_A_GPU = 0.15
ENDLESS_DEMAND = 20_000


def write_images(folder: Path) -> Path:
    folder.mkdir()
    for index in range(IMAGE_COUNT):
        (folder / f"{index:04}.jpg").write_bytes(make_jpeg(index))
    return folder


def score(case: Case, record: dict[str, Any]) -> tuple[bool, list[float]]:
    """Prints the case's row. Returns whether the cause was right, and the predictions' errors."""
    feed, errors, tried = record["feed"], [], []
    delivered, found = feed["delivered_samples_per_s"], feed["bottleneck"]
    for fix in feed["fixes"]:
        predicted, measured = fix["predicted_samples_per_s"], fix["measured_samples_per_s"]
        if measured:
            tried.append(
                f"{fix['id']} {predicted:,.0f} / {measured:,.0f} ({predicted / measured - 1:+.0%})"
            )
            if max(predicted, measured) >= MIN_GAIN * delivered:
                errors.append(abs(predicted / measured - 1))
    named = {finding["id"] for finding in record["findings"]}
    is_right = found == case.answer and case.host_cause in (None, *named)
    rates = f"{delivered:,.0f} of {feed['ceiling_samples_per_s']:,.0f}"
    cause = found if is_right else f"**{found}: wrong**"
    print(f"| {case.name} | {rates} | {cause} | {'; '.join(tried)} |", flush=True)
    return is_right, errors


def main(only: str = "", keep: Path | None = None, gpu: bool = False, verify: bool = True) -> bool:
    cases = [case for case in (GPU_CASES if gpu else CASES) if only in case.name]
    supplies: dict[str, float] = {}
    rights, errors = [], []
    print("| Case | samples/s | Cause | Fix: predicted / measured |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        images = write_images(Path(folder, "images"))
        with fault_lab(Path(folder), images, "--profile", GPU_PROFILE if gpu else PROFILE) as lab:
            for case in cases:
                if case.needs_the_supply and case.framework not in supplies:
                    healthy = lab.run(Case(case.framework, "cpu", 1), ENDLESS_DEMAND)
                    supplies[case.framework] = healthy["feed"]["delivered_samples_per_s"]
                record = lab.run(case, supplies.get(case.framework, 0), *["--verify"] * verify)
                if keep:
                    (keep / f"{case.name}.json").write_text(json.dumps(record))
                is_right, case_errors = score(case, record)
                rights.append(is_right)
                errors += case_errors
    flagged = sum(
        not right for case, right in zip(cases, rights, strict=True) if case.answer == "none"
    )
    print()
    for framework, supply in supplies.items():
        print(f"The healthy supply for {framework} is {supply:,.0f} samples/s.")
    print(f"The cause is right in {sum(rights)} of {len(rights)}; {flagged} controls were flagged.")
    names_causes = not flagged and statistics.fmean(rights) >= MIN_RIGHT_FRACTION
    if not errors:
        print("No prediction was tried.")
        return names_causes
    median, worst = statistics.median(errors), max(errors)
    print(f"{len(errors)} predictions are off by {median:.1%} at the median, {worst:.1%} at worst.")
    if gpu:
        return names_causes and worst <= MAX_ERROR_ON_A_GPU
    return names_causes and median <= MAX_MEDIAN_ERROR and worst <= MAX_ERROR
