"""A quick part of the fault lab. `python -m benchmarks fault-lab` runs all of it."""

import pytest

from benchmarks.rigs.fault_cases import BANDWIDTH, IOPS, LATENCY, Case, fault_lab
from benchmarks.rigs.running import QUICK
from iopath_bench.data.formats.images import make_jpeg

pytestmark = pytest.mark.root
# Far below any machine's real supply, so that a slow host does not change the answers.
SUPPLY = 100


def alone(case, *marks):
    """Beside other tests, a lack of CPU can really limit the job more than its fault does."""
    return pytest.param(case, marks=[pytest.mark.alone, *marks])


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("lab"), tmp_path_factory.mktemp("photos")
    for index in range(192):
        (images / f"{index}.jpg").write_bytes(make_jpeg(index))
    with fault_lab(folder, images, "--profile", QUICK, "--batch-size", 4) as made:
        yield made


@pytest.mark.parametrize(
    "case",
    [
        alone(Case("torch", "none", 0.6, {"cgroup_bytes": 3})),
        alone(Case("tensorflow", LATENCY, 1.5, {"open_s": 0.03}), pytest.mark.slow),
        alone(Case("torch", BANDWIDTH, 1.5, {"hidden_bytes": 0.6}), pytest.mark.slow),
        alone(Case("torch", IOPS, 1.5, {"cgroup_iops": 1.5})),
        alone(Case("torch", "cpu", 10, {"quota": 0.7}, "host.cpu-quota"), pytest.mark.slow),
    ],
    ids=lambda case: case.name,
)
def test_a_planted_fault_gets_its_name(lab, case):
    record = lab.run(case, SUPPLY)
    assert record["feed"]["bottleneck"] == case.answer
    assert case.host_cause in (None, *(finding["id"] for finding in record["findings"]))
