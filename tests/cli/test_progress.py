import time

from benchmarks.rigs.running import wait_until
from iopath_bench.cli.progress import Progress


def test_in_a_log_a_long_step_says_where_it_is_until_it_ends(capfd):
    progress, log = Progress(first_silence_s=0.05), []

    def has_said(words):
        log.extend(capfd.readouterr().err.splitlines())
        return any(line.endswith(words) for line in log)

    progress.update("1 of 2", "building")
    progress.update("1 of 2", "taking the first step")
    wait_until(lambda: has_said("1 of 2: taking the first step"))
    progress.close()
    time.sleep(0.2)  # for a line that was on its way
    capfd.readouterr()
    time.sleep(0.5)
    assert (capfd.readouterr().err, log[0].split("  ")[-1]) == ("", "1 of 2")
