from types import SimpleNamespace

import pytest

from iopath_bench.bench import input_path
from iopath_bench.bench.record.models import TrainCase
from iopath_bench.core.findings import Finding
from iopath_bench.core.profiles import load_profile


@pytest.fixture
def judged(monkeypatch):
    """A case of 100 samples/s, after a trial of the loader that ended as is given."""

    def run(status, delivered, bottleneck):
        verdict = Finding(id="feed.starvation", status=status, subject="", message="too noisy.")
        feed = SimpleNamespace(delivered_samples_per_s=delivered, bottleneck=bottleneck, fixes=[])
        record = SimpleNamespace(findings=[verdict], feed=feed, settings={"loader": "stock"})
        monkeypatch.setattr(input_path, "saturate", lambda *_, **__: record)
        settings = {"precision": "fp32", "mode": "standard", "batch_size": 8, "input_size": 32}
        case = TrainCase(model="resnet18", device="cpu", attempts=1, samples_per_s=100, **settings)
        [([case], findings)] = input_path.with_input_paths(None, [case], load_profile(), None)
        return case.input_path, [finding.message for finding in findings]

    return run


def test_a_loader_that_got_no_verdict_is_not_said_to_keep_up(judged):
    assert judged("unknown", 100, "unknown") == (None, ["not measured: too noisy."])


@pytest.mark.parametrize(
    ("status", "delivered", "bottleneck", "sustains"),
    [("pass", 96, "none", True), ("warn", 94, "cpu", False)],
)
def test_a_loader_keeps_up_within_five_percent(judged, status, delivered, bottleneck, sustains):
    path, messages = judged(status, delivered, bottleneck)
    assert (path.sustains, path.bottleneck, messages) == (sustains, bottleneck, [])
