from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from iopath_bench import bench
from iopath_bench.bench.measure import input_path
from iopath_bench.bench.messages import Measured
from iopath_bench.core.findings import Finding
from tests.support.benches import by_id, quick


@pytest.fixture
def train(scripted):
    def run(samples_per_s, **options):
        scripted(lambda job: [Measured(replace(job.case, samples_per_s=samples_per_s))])
        record = bench("train", "resnet18@32", input_path=True, profile=quick(), **options)
        return record.benchmarks[0].input_path, by_id(record)

    return run


@pytest.fixture
def loader(monkeypatch):
    """Sets how the loader's trial ends."""

    def install(status, delivered, bottleneck):
        verdict = Finding("feed.starvation", status, "", "too noisy.")
        feed = SimpleNamespace(delivered_samples_per_s=delivered, bottleneck=bottleneck, fixes=[])
        record = SimpleNamespace(findings=[verdict], feed=feed, settings={"loader": "stock"})
        monkeypatch.setattr(input_path, "saturate", lambda *_, **__: record)

    return install


def test_a_loader_that_got_no_verdict_is_not_said_to_keep_up(train, loader):
    loader("unknown", 100, "unknown")
    path, found = train(100.0)
    assert (path, found["bench.input-path"].message) == (None, "not measured: too noisy.")


@pytest.mark.parametrize(
    ("status", "delivered", "bottleneck", "sustains"),
    [("pass", 96, "none", True), ("warn", 94, "cpu", False)],
)
def test_a_loader_keeps_up_within_five_percent(
    train, loader, status, delivered, bottleneck, sustains
):
    loader(status, delivered, bottleneck)
    path, found = train(100.0)
    assert (path.sustains, path.bottleneck) == (sustains, bottleneck)
    assert ("bench.starved" in found) != sustains


@pytest.mark.slow
def test_no_real_loader_sustains_a_million_samples_a_second(train, images):
    path, found = train(1e6, data=images)
    assert (path.loader, path.sustains, found["bench.starved"].status) == ("stock", False, "warn")
    assert 0 < path.samples_per_s < 1e6
