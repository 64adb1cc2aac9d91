"""Which loop trains, as its backward passes show."""

import pytest
from msgspec.structs import replace

from iopath_bench.pipeline.measure.lockstep import Lockstep, StepWait
from iopath_bench.pipeline.measure.phases import PhaseTracker
from iopath_bench.pipeline.measure.reports import Call, Report
from iopath_bench.pipeline.record.job import JobLoader

LOADER = JobLoader(framework="torch", name="Data", batch_size=1, workers=0)
LOADERS = LOADER, replace(LOADER, is_evaluation=True)
KINDS = {"(": "open", ")": "end"}


def training_of(script, without_gradients=""):
    """A letter fetches from that loop, `(a` opens it, `)a` ends it, and `!` is a backward pass.

    All loops look alike. A call to `v` waits 1 s, and others not at all; 1 s follows each fetch.
    """
    tracker, now_ns, loops, kind = PhaseTracker(1, 0, 0, lambda _span: None), 0, {}, "fetch"
    for position, sign in enumerate(script):
        if sign in KINDS:
            kind = KINDS[sign]
            continue
        if sign in "!#":
            call = Call("backward" if sign == "!" else "captured-backward", -1, now_ns, now_ns)
        else:
            loops[sign] = position if kind == "open" else loops[sign]
            end_ns = now_ns + 10**9 * (sign == "v" and kind == "fetch")
            samples = 1 if kind == "fetch" else None
            call = Call(
                kind,
                int(sign in without_gradients),
                now_ns,
                end_ns,
                0,
                samples,
                loops[sign],
                None,
                sign,
            )
            now_ns, kind = end_ns + 10**9 * (kind == "fetch"), "fetch"
        tracker.add(Report(time_ns=now_ns, loaders=LOADERS, calls=(call,)))
    return tracker.training()


EPOCH, EVALUATION = "(t" + "t!" * 12 + ")t", "(v" + "v" * 10 + ")v"


@pytest.mark.parametrize(
    ("script", "evaluated"),
    [
        pytest.param((EPOCH + EVALUATION) * 3, 30, id="after each epoch"),
        pytest.param(EVALUATION + EPOCH + EVALUATION, 10, id="first of all"),
        pytest.param(("(tt" + "t!" * 11 + ")t!" + EVALUATION) * 3, 30, id="fetching ahead"),
        pytest.param(("(t" + "tttt!!!!" * 4 + "t)t!" + EVALUATION) * 3, 30, id="accumulating"),
        pytest.param(("(t" + "t!t!t!t!t!t!" + "(vvv" + "t!" * 6 + ")t") * 3, 6, id="left early"),
        pytest.param("(v(t" + ("t!" * 12 + "v" * 10) * 3, 30, id="endless iterators"),
        pytest.param(("(a(t" + "at!" * 12 + ")a" + EVALUATION) * 3, 30, id="zip"),
        pytest.param(("(a(t" + "a!t!" * 6 + EVALUATION) * 3, 30, id="tasks in turn"),
        pytest.param(("(tt!" * 12 + EVALUATION) * 3, 30, id="a new iterator for each step"),
        pytest.param((EPOCH + "(vv)v") * 3, 3, id="of one batch"),
    ],
)
def test_a_loop_with_no_backward_pass_is_evaluation(script, evaluated):
    training = training_of(script)
    assert (training.wait_s, training.evaluation_wait_s) == (0, evaluated)
    assert training.phases_s["evaluation"] == pytest.approx(2 * evaluated, abs=1)
    assert training.batches >= 7


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(EPOCH * 3, id="plain"),
        pytest.param(("(v(t" + "vt!" * 12 + ")v") * 3, id="zip"),
        pytest.param(("(v" + "vvvv!" * 3 + "v)v!") * 3, id="a short last step"),
        pytest.param("(vv!v!v!#" + "v" * 3 + ")v" + EVALUATION * 3, id="a CUDA graph"),
        pytest.param("(vv!" + "v" * 9 + ")v" + EVALUATION * 3, id="traced once"),
    ],
)
def test_training_is_not_taken_for_evaluation(script):
    training = training_of(script)
    assert "evaluation" not in training.phases_s
    assert training.batches >= 30


@pytest.mark.parametrize("without_gradients", ["t", "v", "tv"])
def test_a_backward_pass_outweighs_the_gradient_mode(without_gradients):
    training = training_of((EPOCH + EVALUATION) * 3, without_gradients)
    assert (training.wait_s, training.evaluation_wait_s) == (0, 30)
    assert (training.batches, training.loader.is_evaluation) == (32, False)


@pytest.mark.parametrize("without_gradients", ["", "v"])
@pytest.mark.parametrize("evaluation", [EVALUATION, EVALUATION.removesuffix(")v")])
def test_backward_passes_outside_every_loop_are_counted_apart(evaluation, without_gradients):
    training = training_of(("!" * 40 + evaluation) * 3, without_gradients)
    assert (training.timed_backward_passes, training.untimed_backward_passes) == (0, 120)


def test_with_no_backward_pass_each_loop_keeps_its_own_figures():
    loops = training_of((EPOCH.replace("!", "") + EVALUATION) * 3).unsorted_loops
    assert {loop.where: round(loop.wait_fraction, 1) for loop in loops} == {"t": 0, "v": 0.5}
    assert training_of("(v(t" + "vt" * 30).unsorted_loops == ()


@pytest.mark.parametrize(("is_held_up", "wait_s"), [(True, 1250), (False, None)])
def test_each_step_is_late_by_its_longest_wait(is_held_up, wait_s):
    lockstep = Lockstep()
    for step in range(10_000):
        longest_ns = 10**9 * (step % 8 == 0)
        waits_ns = [longest_ns * (step // 8 % 4 == rank) for rank in range(4)]
        lockstep.add(StepWait(step, ns, 10**9 + longest_ns * is_held_up) for ns in waits_ns)
    assert lockstep.wait_s() == wait_s
