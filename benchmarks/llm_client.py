"""Sets `bench llm`'s token timings beside a mock's set delays: is each within 5%?"""

import sys

import iopath_bench
from benchmarks.rigs.running import PROJECT, wait_until
from benchmarks.rigs.servers import fetch, free_port, running

TOLERANCE = 0.05
LOADS = [(10, 0.2, 0.03), (256, 0.5, 0.05), (256, 0.2, 0.03)]


def main() -> bool:
    gaps = []
    with running(sys.executable, PROJECT / "benchmarks/rigs/chat_mock.py", port := free_port()):
        wait_until(lambda: fetch(port, "/v1/models"))
        for concurrency, first_s, token_s in LOADS:
            record = iopath_bench.bench_llm(
                f"http://127.0.0.1:{port}",
                concurrency=concurrency,
                requests=2 * concurrency,
                output_tokens=50,
                sampling={"first_s": first_s, "token_s": token_s},
            )
            [case] = record.benchmarks
            gaps += [case.first_token_s.p50 / first_s - 1, case.output_token_s.p50 / token_s - 1]
            print(
                f"{case.load}, {first_s} s then {token_s} s: {gaps[-2]:+.1%} and {gaps[-1]:+.1%}; "
                f"the client used {case.client.cpu_fraction:.0%} of a core; {record.status}"
            )
    return max(map(abs, gaps)) <= TOLERANCE
