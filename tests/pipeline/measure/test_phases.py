import pytest
from hypothesis import given
from hypothesis import strategies as st

from iopath_bench.pipeline.measure.phases import PhaseTracker
from iopath_bench.pipeline.measure.reports import Call, Report
from iopath_bench.pipeline.record.job import JobLoader

TRAIN, EVALUATE = 0, 1
LOADERS = tuple(
    JobLoader(framework="torch", name=name, batch_size=8, workers=0, is_evaluation=bool(number))
    for number, name in enumerate(("train", "evaluate"))
)
WARM_UP = [("open", TRAIN, 5, 0), *[("fetch", TRAIN, 1, 1)] * 4]


def tracked(script, *, doing=None):
    """Each line is a call, its loader, its seconds, and the seconds of work that follow it."""
    calls, now_ns, spans = [], 0, []
    for kind, loader, took_s, work_s in script:
        end_ns = now_ns + took_s * 10**9
        calls.append(Call(kind, loader, now_ns, end_ns, 0, 8 if kind == "fetch" else None))
        now_ns = end_ns + work_s * 10**9
    tracker = PhaseTracker(1, 0, 0, spans.append)
    began = doing and ("fetch", TRAIN, now_ns)
    time_ns = now_ns + (doing or 0) * 10**9
    tracker.add(Report(time_ns=time_ns, loaders=LOADERS, calls=tuple(calls), doing=began))
    return tracker.training(), spans


def test_each_second_falls_in_its_phase():
    training, _ = tracked(
        [
            *WARM_UP,
            ("fetch", TRAIN, 2, 10),
            ("end", TRAIN, 3, 1),
            ("open", EVALUATE, 20, 0),
            ("fetch", EVALUATE, 20, 5),
            ("save", -1, 30, 0),
            ("open", TRAIN, 4, 0),
            ("fetch", TRAIN, 6, 10),
            ("fetch", TRAIN, 2, 1000),
        ]
    )
    phases_s = {"start-up": 12, "steady": 25, "epoch-boundary": 14, "evaluation": 45}
    assert training.phases_s == {**phases_s, "checkpoint": 30}
    assert (training.steady_wait_s, training.boundary_wait_s, training.evaluation_wait_s) == (
        4,
        13,
        40,
    )
    assert (training.epoch_boundaries, training.checkpoints, training.samples) == (1, 1, 24)


def test_a_job_that_only_evaluates_is_judged_on_that():
    training, _ = tracked([("fetch", EVALUATE, 1, 3)] * 10)
    assert training.wait_fraction == 0.25


def test_an_evaluation_before_the_training_is_start_up():
    training, _ = tracked([*[("fetch", EVALUATE, 9, 0)] * 10, *WARM_UP, ("fetch", TRAIN, 0, 0)])
    assert (training.phases_s, training.wait_s) == ({"start-up": 102, "steady": 1}, 0)


def test_a_wait_that_never_ends_counts():
    training, _ = tracked(WARM_UP, doing=99)
    assert training.wait_fraction == 0.99


def test_stack_samples_after_the_last_fetch_do_not_count():
    tracker = PhaseTracker(1, 0, 0, lambda _span: None)
    for second in range(30):
        time_ns, is_training = second * 10**9, second < 10
        calls = (Call("fetch", TRAIN, time_ns, time_ns),) if is_training else ()
        seen = {"location": (f"trains={is_training}", None), "loads_in_python": is_training}
        tracker.add(Report(time_ns=time_ns, loaders=LOADERS, calls=calls, **seen))
    training = tracker.training()
    assert [place.where for place in training.places] == ["trains=True"]
    assert training.python_fraction == 1


kinds, seconds = st.sampled_from(["open", "fetch", "fetch", "end", "save"]), st.integers(0, 20)


@given(st.lists(st.tuples(kinds, st.integers(0, 1), seconds, seconds), min_size=1))
def test_no_time_is_lost_or_counted_twice(script):
    training, spans = tracked(script)
    total_s = sum(took_s + work_s for *_, took_s, work_s in script) - script[-1][-1]
    assert sum(training.phases_s.values()) == pytest.approx(total_s)
    assert sum(span.end_s - span.start_s for span in spans) == pytest.approx(total_s)
    assert 0 <= (training.wait_fraction or 0) <= 1
