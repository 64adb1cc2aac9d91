from signal import SIGTERM, SIGUSR1
from unittest.mock import Mock

from iopath_bench.pipeline.measure import signals


def test_a_groups_signal_that_reaches_iopath_late_is_not_sent_again(monkeypatch):
    """The sentinel shows a SIGTERM while SIGUSR1 is forwarded. A later one is for iopath alone."""
    monkeypatch.setattr(signals, "_Sentinel", Mock())
    forwarder, job = signals._Forwarder(-1), Mock(pid=10**7)
    forwarder._received = Mock(side_effect=[[SIGUSR1], [], [SIGTERM], [], [SIGTERM], []])
    forwarder._sent_to_group = Mock(side_effect=[{SIGTERM}, set(), set()])
    job.poll.side_effect = [None, None, None, 0]
    forwarder.wait(job)
    assert [call.args[0] for call in job.send_signal.mock_calls] == [SIGUSR1, SIGTERM]
