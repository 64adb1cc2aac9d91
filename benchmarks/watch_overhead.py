"""Times seeded training scripts with and without `watch`, in pairs, and compares their losses.

A machine's speed drifts by more than the overhead. So all the runs live at once and take short
turns, and each is stopped between its turns, together with its watcher.
The targets are an overhead under 2% with 95% confidence, and identical losses.
--job is gpu-bound or launch-bound, which are the default, or cpu.
"""

import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchmarks.jobs.seeded_training import JOBS
from iopath_bench.core.statistics import critical_t

MAX_OVERHEAD = 0.02
# Fixed hashes lay out every run's dictionaries alike, and so even out their speed.
ENVIRONMENT = {"CUBLAS_WORKSPACE_CONFIG": ":4096:8", "PYTHONHASHSEED": "0"}


class Run:
    def __init__(self, process: subprocess.Popen, record: Path | None) -> None:
        self.process, self.record, self.took_s = process, record, 0.0

    def answer(self) -> str:
        line = self.process.stdout.readline()
        assert line, "the script ended early"
        return line.strip()

    def send(self, number: int) -> None:
        os.killpg(self.process.pid, number)

    def take_turn(self) -> None:
        self.send(signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        self.took_s += float(self.answer())
        self.send(signal.SIGSTOP)

    def timed_batches(self) -> int:
        [rank] = json.loads(self.record.read_text())["feed"]["ranks"]
        return rank["training"]["batches"]


@contextmanager
def started(job: str, *, watched: bool) -> Iterator[Run]:
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+") as log:
        record = Path(folder, "run.json")
        watch = [sys.executable, "-m", "iopath_bench", "watch", "--out", record, "--"]
        with subprocess.Popen(
            [*watch * watched, sys.executable, "-m", "benchmarks.jobs.seeded_training", job],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | ENVIRONMENT,
            process_group=0,
        ) as process:
            try:
                yield Run(process, record if watched else None)
            except BaseException:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                print(Path(log.name).read_text(), file=sys.stderr)
                raise


def take_turns(pairs: list[tuple[Run, Run]], rounds: int) -> set[str]:
    """Returns the digests of the losses."""
    runs = [run for pair in pairs for run in pair]
    for run in runs:
        run.answer()
        run.send(signal.SIGSTOP)
    order = random.Random(0)
    for _ in range(rounds):
        for pair in pairs:
            for run in order.sample(pair, 2):
                run.take_turn()
    for run in runs:
        run.send(signal.SIGCONT)
        run.process.stdin.close()
    digests = {run.answer() for run in runs}
    assert not any(run.process.wait() for run in runs), "a run failed"
    return digests


def is_on_target(name: str, rounds: int) -> bool:
    job = JOBS[name]
    steps = rounds * job.steps_in_a_turn
    with ExitStack() as stack:
        pairs = [
            tuple(stack.enter_context(started(name, watched=flag)) for flag in (False, True))
            for _ in range(job.pairs)
        ]
        digests = take_turns(pairs, rounds)
        timed = min(watched.timed_batches() for _, watched in pairs)  # less the first few
        assert timed > steps / 2, "the probe missed the loop"
    for pair in pairs:
        alone, watched = (steps * job.batch_size / run.took_s for run in pair)
        print(f"{alone:,.1f} samples/s alone, {watched:,.1f} watched")
    costs = [1 - alone.took_s / watched.took_s for alone, watched in pairs]
    cost = statistics.fmean(costs)
    margin = critical_t(0.1, len(costs) - 1) * statistics.stdev(costs) / len(costs) ** 0.5
    print(f"{name}: watching costs {cost:.2%}, and under {cost + margin:.2%} with 95% confidence.")
    print(f"The losses {'are identical' if len(digests) == 1 else 'DIFFER'}.", flush=True)
    return cost + margin < MAX_OVERHEAD and len(digests) == 1


def main(job: list[str] | None = None, rounds: int = 12) -> bool:
    names = job or [name for name, one in JOBS.items() if one.device == "cuda"]
    verdicts = [is_on_target(name, rounds) for name in names]
    return all(verdicts)
