"""Which of a job's processes are its ranks."""

import pytest

from iopath_bench.pipeline.measure.inbox import Call, Report
from iopath_bench.pipeline.measure.observation import Observation
from iopath_bench.pipeline.measure.reader import Reading
from iopath_bench.pipeline.record.job import JobFeed, JobLoader
from iopath_bench.pipeline.watch.diagnosis import _on_the_busiest_mount
from iopath_bench.system.mounts import Mount, read_mounts
from iopath_bench.system.record.timeline import NodeSample
from iopath_bench.system.sampling.process_tree import Process

TRAINER, OTHER = 10**7, 10**7 + 1


def observed(lives, *, evaluators=(), waits_in_turn=False):
    """`lives` has the seconds in which each process takes a step."""
    seen = Observation(0)
    for second in range(max(life.stop for life in lives.values())):
        pids, start_ns = [pid for pid in lives if second in lives[pid]], second * 10**9
        for pid in pids:
            loader = JobLoader(
                framework="torch", name="", batch_size=1, workers=0, is_evaluation=pid in evaluators
            )
            end_ns = start_ns + 10**8 * (waits_in_turn and (second + pid) % 2)
            calls = (Call("fetch", 0, start_ns, end_ns, 0, 1),)
            seen.hear(pid, Report(time_ns=end_ns, loaders=(loader,), calls=calls, rank=pid % 2))
        facts = {"parent": 1, "name": "python", "is_forked": False, "threads_cpu_s": {}}
        node = NodeSample(**dict.fromkeys(NodeSample.__struct_fields__, second))
        processes = [Process(pid=pid, used={"alive_s": 1}, **facts) for pid in pids]
        reading = {"node": node, "disks": [], "gpus": [], "processes": processes}
        seen.take(Reading(time_s=second, elapsed_s=1, **reading))
    return seen.fill_in(JobFeed(name="job", consumer="cpu"))


@pytest.mark.parametrize("evaluates", [range(20), range(22, 90)], ids=["beside", "after"])
def test_a_process_that_only_evaluates_is_not_judged_as_the_training(evaluates):
    feed = observed({TRAINER: range(20), OTHER: evaluates}, evaluators=[OTHER])
    assert [rank.pid for rank in feed.ranks] == [TRAINER]


def test_ranks_that_wait_in_turn_hold_up_every_step():
    feed = observed({TRAINER: range(24), OTHER: range(24)}, waits_in_turn=True)
    assert [training.wait_s for training in feed.trainings] == [1, 1]
    assert feed.lockstep_wait_s == 2


def test_a_path_inside_another_container_is_not_taken_for_ours():
    its_root = Mount(
        number="0:999", root="/", point="/", filesystem="overlay", source="", options=()
    )
    assert _on_the_busiest_mount([__file__], [its_root]) == []
    assert _on_the_busiest_mount([__file__], read_mounts()) == [__file__]


@pytest.mark.parametrize("steps", range(2, 8))
def test_a_job_that_ends_as_its_start_up_does_is_still_known_to_have_a_loader(steps):
    assert len(observed({TRAINER: range(steps)}).trainings) == 1
