"""Which of a job's processes are its ranks, and which of its time counts."""

import pytest

from benchmarks.rigs.long_job import WAIT_FRACTION, simulate
from iopath_bench.core.record_files import encode_record, load_record
from iopath_bench.pipeline.measure.observation import Observation
from iopath_bench.pipeline.measure.observer import on_the_busiest_mount
from iopath_bench.pipeline.measure.reports import Call, Report
from iopath_bench.pipeline.measure.usage import Interval
from iopath_bench.pipeline.record.job import JobFeed, JobLoader
from iopath_bench.system.machine import read_machine
from iopath_bench.system.mounts import Mount, read_mounts
from iopath_bench.system.record.timeline import HostSample
from iopath_bench.system.sampling import history, sampler
from iopath_bench.system.sampling.processes import Process

TRAINER, OTHER = 10**7, 10**7 + 1
MACHINE = read_machine()


def reading(second, pids, cpu_s=1):
    facts = {"parent": 1, "name": "python", "is_forked": False}
    processes = [Process(pid=pid, used={"alive_s": 1, "cpu_s": cpu_s}, **facts) for pid in pids]
    host = HostSample(time_s=second, **dict.fromkeys(HostSample.COUNTERS, second)) if pids else None
    return sampler.Reading(
        time_s=second, node=None, disks=[], gpus=[], host=host, processes=processes
    )


def observed(lives, *, evaluators=(), waits_in_turn=False, epilogue_s=0):
    """`lives` has the seconds in which each process takes a step, on one core."""
    seen, end_s = Observation(history.History(64), 0), max(life.stop for life in lives.values())
    for second in range(end_s):
        pids, start_ns = [pid for pid in lives if second in lives[pid]], second * 10**9
        for pid in pids:
            loader = JobLoader(
                framework="torch", name="", batch_size=1, workers=0, is_evaluation=pid in evaluators
            )
            end_ns = start_ns + 10**8 * (waits_in_turn and (second + pid) % 2)
            calls = (Call("fetch", 0, start_ns, end_ns, 0, 1),)
            report = Report(time_ns=end_ns, loaders=(loader,), calls=calls, rank=pid % 2)
            seen.add_report(pid, report)
        seen.add_interval(Interval(earlier=reading(second - 1, pids), later=reading(second, pids)))
    for second in range(end_s, end_s + epilogue_s):
        later = reading(second, lives, cpu_s=8)
        seen.add_interval(Interval(earlier=reading(second - 1, lives), later=later))
    return seen.fill_in(JobFeed(name="job", consumer="cpu"), MACHINE)


@pytest.mark.parametrize("evaluates", [range(20), range(22, 90)], ids=["beside", "after"])
def test_a_process_that_only_evaluates_is_not_judged_as_the_training(evaluates):
    feed = observed({TRAINER: range(20), OTHER: evaluates}, evaluators=[OTHER])
    assert [rank.pid for rank in feed.ranks] == [TRAINER]


def test_of_two_trainings_in_turn_the_longer_is_judged():
    feed = observed({TRAINER: range(20), OTHER: range(22, 90)})
    assert ([rank.pid for rank in feed.ranks], feed.blind_spots) == ([OTHER], ["other-runs"])


def test_what_follows_the_last_step_is_left_out():
    feed = observed({TRAINER: range(20)}, epilogue_s=50)
    assert (feed.judged_s, feed.use.cpu_s, feed.evidence.job_cores) == (15, 15, 1)


def test_ranks_that_wait_in_turn_hold_up_every_step():
    feed = observed({TRAINER: range(24), OTHER: range(24)}, waits_in_turn=True)
    assert [training.wait_s for training in feed.trainings] == [1, 1]
    assert feed.lockstep_wait_s == 2


def test_a_path_inside_another_container_is_not_taken_for_ours():
    its_root = Mount(
        number="0:999", root="/", point="/", filesystem="overlay", source="", options=()
    )
    assert on_the_busiest_mount([__file__], [its_root]) == []
    assert on_the_busiest_mount([__file__], read_mounts()) == [__file__]


@pytest.mark.parametrize("steps", range(2, 8))
def test_a_job_that_ends_as_its_start_up_does_is_still_known_to_have_a_loader(steps):
    assert len(observed({TRAINER: range(steps)}).trainings) == 1


def test_a_long_jobs_record_stops_growing(tmp_path, monkeypatch):
    monkeypatch.setitem(sampler._MAX_POINTS, "job", 64)
    for limit in ("_SPANS_AT_EACH_END", "_LONGEST_SPANS"):
        monkeypatch.setattr(history, limit, 64)
    monkeypatch.setattr("benchmarks.rigs.long_job.TICKS_IN_AN_EPOCH", 30)
    records = [simulate(seconds, ranks=8, disks=2) for seconds in (100, 200)]
    short, long = map(encode_record, records)
    assert len(long) < 1.05 * len(short)
    (tmp_path / "long.json").write_bytes(long)
    feed = load_record(tmp_path / "long.json").feed
    assert feed == records[1].feed
    assert feed.starved_fraction == pytest.approx(WAIT_FRACTION, abs=0.01)
    assert feed.delivered_samples_per_s == pytest.approx(8 * 5 * 256, rel=0.01)
