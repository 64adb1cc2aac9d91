import pytest
from msgspec.structs import replace

from iopath_bench.system.machine import read_machine
from iopath_bench.system.record.timeline import (
    DiskSample,
    GpuSample,
    HostSample,
    Step,
    Timed,
    Timeline,
)
from iopath_bench.system.sampling.totals import evidence_for, totals_of

MACHINE = replace(read_machine(), allowed_cpus=list(range(16)), cpu_quota_cores=None)


def trial(start_s, end_s):
    steps = [Step(time_s=end_s, samples=1, wait_s=None)]
    return Timed(start_s=start_s, samples_per_s=10, interval=None, steps=steps)


def host(time_s, **totals):
    return HostSample(time_s=time_s, **dict.fromkeys(HostSample.COUNTERS) | totals)


def gpu(time_s, busy):
    return GpuSample(
        time_s=time_s, **dict.fromkeys(GpuSample.GAUGES) | {"utilization_fraction": busy}
    )


def test_evidence_comes_from_the_trials_own_window():
    hosts = [
        host(
            time_s,
            job_cpu_s=3 * time_s if time_s <= 10 else 1000,
            job_requested_bytes=100 * time_s,
            job_storage_bytes=25 * time_s,
            busy_cpu_s=5 * time_s,
        )
        for time_s in range(15)
    ]
    gpus = [gpu(time_s, 0.4 if 0 < time_s <= 10 else 1.0) for time_s in range(15)]
    timeline, window = Timeline(host=hosts, gpu=gpus), trial(0, 10)
    seen = evidence_for(window, timeline, MACHINE)
    assert (seen.job_cores, seen.free_cores, seen.storage_read_fraction) == (3, 11, 0.25)
    assert seen.gpu_utilization_fraction == pytest.approx(0.4)
    assert (seen.sm_activity_fraction, seen.run_queue_cores) == (None, None)
    assert evidence_for(window, timeline, replace(MACHINE, cpu_quota_cores=4)).free_cores == 1
    assert evidence_for(window, timeline, MACHINE, sample_bytes=5).storage_read_fraction == 0.5


def test_reads_that_another_thread_was_charged_for_show_on_the_drives():
    # Linux: submit_bio() in block/blk-core.c charges the current task, whoever wanted the data.
    hosts = [host(s, job_requested_bytes=1000 * s, job_storage_bytes=0) for s in range(9)]
    zeros = dict.fromkeys(DiskSample.COUNTERS, 0)
    disks = [
        DiskSample(time_s=time_s, name=name, **zeros | {"read_bytes": 490 * time_s})
        for time_s in range(9)
        for name in ("nvme0n1", "nvme1n1")
    ]
    seen = evidence_for(trial(0, 10), Timeline(host=hosts, gpu=[], disks=disks), MACHINE)
    assert (seen.storage_read_fraction, seen.drive_read_fraction) == (0, 0.98)


def test_a_mean_is_weighted_by_time_and_leaves_out_failed_readings():
    samples = [gpu(0, 1), gpu(3, 1), gpu(4, 0), gpu(9, None)]
    assert totals_of(samples).per_second("utilization_fraction") == 0.75


def test_the_time_between_two_trials_does_not_count():
    samples = [host(s, job_cpu_s=total) for s, total in enumerate((0, 1, 50, 53))]
    totals = totals_of(samples, trial(0, 1), trial(2, 3))
    assert (totals.elapsed_s, totals.per_second("job_cpu_s")) == (2, 2)


def test_a_counter_that_wraps_gives_no_negative_rate():
    assert totals_of([host(0, job_cpu_s=9), host(1, job_cpu_s=0)]).per_second("job_cpu_s") == 0


def test_a_short_lived_childs_threads_are_not_taken_for_a_workers_pool():
    hosts = [host(s, busy_worker_threads=8 if s == 5 else None) for s in range(11)]
    seen = evidence_for(trial(0, 10), Timeline(host=hosts, gpu=[]), MACHINE)
    assert seen.busy_worker_threads == 0.8
