"""The pipeline model, where the answer is plain."""

import pytest

from iopath_bench.pipeline.judge.model import Pipeline, Reads


@pytest.mark.parametrize(
    ("workers", "wait_s", "expected"), [(1, 0.03, 25), (2, 0, 200), (8, 0, 200), (2000, 0.03, 200)]
)
def test_the_model_meets_the_cases_with_a_plain_answer(workers, wait_s, expected):
    costs = {"copy_s": 0, "step_cpu_s": 0, "loader_cpu_s": 0.01, "reads": Reads(wait_s=wait_s)}
    pipeline = Pipeline(ceiling_samples_per_s=1e6, cores=2, workers=workers, **costs)
    assert pipeline.rate() == pytest.approx(expected, rel=0.001)


@pytest.mark.parametrize(("overlaps", "expected"), [(False, 800), (True, 1000)])
def test_a_copy_adds_to_the_step_unless_it_runs_beside_it(overlaps, expected):
    costs = {"copy_s": 250e-6, "step_cpu_s": 0, "loader_cpu_s": 1e-6, "reads": Reads()}
    pipeline = Pipeline(
        ceiling_samples_per_s=1000, cores=2, workers=2, overlaps_the_copy=overlaps, **costs
    )
    assert pipeline.rate() == pytest.approx(expected, rel=0.001)
