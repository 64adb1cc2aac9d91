import threading

from benchmarks.rigs.running import wait_until
from iopath_bench.cli.progress import Progress


def test_in_a_log_a_long_step_says_where_it_is_until_it_ends(capfd):
    progress, log, earlier = Progress(first_silence_s=0.01), [], set(threading.enumerate())

    def has_said(words):
        log.extend(capfd.readouterr().err.splitlines())
        return any(line.endswith(words) for line in log)

    progress.update("1 of 2", "building")
    progress.update("1 of 2", "taking the first step")
    assert wait_until(lambda: has_said("1 of 2: taking the first step"))
    assert log[0].endswith("  1 of 2")
    progress.close()
    assert wait_until(lambda: set(threading.enumerate()) <= earlier)
