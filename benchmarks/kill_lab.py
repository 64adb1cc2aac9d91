"""Interrupts, terminates and kills each long command at several points, and prints any harm.

Each first runs twice at once in one folder, to find its length. A signal goes to iopath alone,
and then, as a scheduler sends it, to every process.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGTERM

from benchmarks.rigs.running import finish
from benchmarks.rigs.servers import chat_server
from benchmarks.rigs.stopping import LONG_COMMANDS, SIGNALS, Workplace

STARTING_S = 0.3  # Python itself starts before that, and answers Ctrl-C with a traceback
FRACTIONS = (0, 0.2, 0.45)  # of the length of two, which take turns
STOPS = [*product(SIGNALS, [False]), *product((SIGINT, SIGTERM, SIGHUP), [True])]


@contextmanager
def workplace(address: str) -> Iterator[Workplace]:
    with tempfile.TemporaryDirectory() as folder:
        yield Workplace(Path(folder), OPENAI_API_BASE=address, OPENAI_API_KEY="")


def trials(name: str, address: str) -> Iterator[tuple[str, list[str]]]:
    with workplace(address) as place:
        began = time.monotonic()
        outcomes = [finish(process) for process in [place.start(name), place.start(name, "b.json")]]
        length_s = time.monotonic() - began
        errors = [one.stderr[-300:] for one in outcomes if "error: " in one.stderr]
        yield "two at once", errors + [harm for one in outcomes for harm in place.harm(one)]
    for (number, to_all), fraction in product(STOPS, FRACTIONS):
        with workplace(address) as place:
            process = place.start(name)
            time.sleep(delay_s := STARTING_S + fraction * length_s)
            when = "at its end" if process.poll() is not None else f"at {delay_s:.1f} s"
            yield f"{number.name}{' to all' * to_all} {when}", place.stop(process, number, to_all)


def main(only: str = "") -> bool:
    harmed = []
    with chat_server() as address:
        for name in (name for name in LONG_COMMANDS if only in name):
            for trial, harm in trials(name, address):
                harmed.append(bool(harm))
                print(f"{name}, {trial}: {'; '.join(harm) or 'no harm'}", flush=True)
    print(f"\n{sum(harmed)} of {len(harmed)} did harm.")
    return not any(harmed)
