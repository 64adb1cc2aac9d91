"""Listing, running, retrying and resuming, against workers that answer from a script."""

import sys
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from iopath_bench import InputError, Listener, bench, bench_ops, save_record
from iopath_bench.bench.kinds.model_kind import model_kind
from iopath_bench.bench.measure import attempt
from iopath_bench.bench.messages import Measured, Soaked, TimedWindow, UsingGpu
from iopath_bench.bench.record.models import ModelCase, SoakPoint
from iopath_bench.bench.report import cases_view
from iopath_bench.bench.runner import Runner
from iopath_bench.bench.settings import Matrix
from iopath_bench.bench.tables import case_table, rate
from iopath_bench.core.errors import MeasurementError, OutOfMemoryError
from iopath_bench.system.record.timeline import GpuSample, HostSample, Timeline
from iopath_bench.system.run import recording
from tests.support.benches import by_id, quick

TWO_GPUS = {"device": "cuda", "device_count": 2}


def timed(job, *rates, **figures):
    rates = rates or (100.0, 100.0)
    return Measured(
        replace(job.case, samples_per_s=rates[0], repeats_samples_per_s=rates, **figures)
    )


def steady(job):
    yield timed(job)


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("train", {}, ["bf16 batch 256 size 224"]),
        (
            "train",
            {"mode": ["standard", "mixed", "distributed"], "batch_size": 8},
            [f"{one} batch 8 size 224" for one in ("fp32", "bf16")]
            + ["bf16 batch 8 size 224 distributed × 2"],
        ),
        (
            "train",
            {"compiled": [False, True], "batch_size": [8, 8], "input_size": 32},
            ["bf16 batch 8 size 32", "bf16 batch 8 size 32 compiled"],
        ),
        (
            "scaling",
            {"strategy": ["ddp", "pipeline"], "scaling": "weak", "recovery": False},
            [
                f"{precision} batch 256 size 224 {strategy} weak × {ranks}"
                for precision, strategy in (("bf16", "ddp"), ("fp32", "pipeline"))
                for ranks in (1, 2)
            ],
        ),
    ],
)
def test_a_matrix_is_filled_in_from_the_model_and_the_device(scripted, kind, options, expected):
    scripted(steady, **TWO_GPUS)
    record = bench(kind, "resnet50", profile=quick(device="auto"), **options)
    assert [case.label.removeprefix("resnet50 ") for case in record.benchmarks] == expected


@pytest.mark.parametrize(
    ("kind", "model", "options", "reason"),
    [
        ("train", "resnet18", {"precision": "int8"}, "int8 is for inference"),
        ("train", "resnet18", {"framework": "tensorflow"}, "no Keras version"),
        ("soak", "resnet50", {"framework": "tensorflow"}, "Keras is timed only"),
        ("soak", "resnet18", {"mode": "distributed"}, "on several ranks"),
        ("train", "fluid3d", {"accumulation": 2}, "it is a simulation"),
        ("max-batch", "fluid3d", {}, "it is a simulation"),
        ("scaling", "resnet18", {"ranks": 4}, "only 2 GPUs"),
        ("scaling", "resnet18", {"ranks": 2, "scaling": "strong", "batch_size": 3}, "evenly"),
        ("scaling", "resnet18", {"strategy": "pipeline", "precision": "bf16"}, "only in fp32"),
    ],
)
def test_a_case_that_cannot_run_says_why_and_starts_nothing(scripted, kind, model, options, reason):
    jobs = scripted(steady, **TWO_GPUS)
    record = bench(kind, model, profile=quick(device="auto"), **options)
    assert all(reason in case.skipped for case in record.benchmarks)
    assert (jobs, record.status) == ([], "unknown")


def test_a_missing_library_is_named_with_its_extra(scripted, monkeypatch):
    scripted(steady)
    monkeypatch.setitem(sys.modules, "transformers", None)
    [case] = bench("train", "bert-base", profile=quick()).benchmarks
    assert "needs transformers" in case.skipped
    assert 'pip install ".[models]"' in case.skipped


@pytest.mark.parametrize(
    ("kind", "model", "options", "phrase"),
    [
        ("trian", "resnet18", {}, "trian"),
        ("train", "nowhere.py:build", {}, "no file nowhere.py"),
        ("train", "resnet18", {"precision": "fp8"}, "fp8"),
        ("train", "resnet18", {"batch_size": 0}, "batch.size"),
        ("train", "resnet18", {"ranks": 2}, "--mode distributed"),
        ("train", "resnet18", {"mode": "standard", "precision": "bf16"}, "runs in bf16"),
        ("train", "resnet18", {"trace": "nowhere/step.json"}, "cannot write"),
        ("train", "resnet18", {"lock_clocks_hz": 1e9}, "needs an NVIDIA GPU"),
        ("accuracy", "resnet18", {}, "needs labelled images"),
        ("accuracy", "resnet18", {"weights": "https://host/w?token=1"}, "not a URL"),
    ],
)
def test_bad_input_is_named(scripted, kind, model, options, phrase):
    scripted(steady)
    with pytest.raises(InputError, match=phrase):
        bench(kind, model, profile=quick(), **options)


def test_a_case_that_fails_has_its_reason_and_the_rest_go_on(scripted):
    def script(job):
        errors = {1: OutOfMemoryError("no room."), 2: MeasurementError("it crashed.", "look.")}
        if error := errors.get(job.case.batch_size):
            raise error
        yield timed(job)
        raise MeasurementError("the profiler crashed, after the figures were sent.")

    scripted(script)
    record = bench("train", "resnet18", batch_size=[1, 2, 3], profile=quick())
    full, crashed, sound = record.benchmarks
    assert (full.is_out_of_memory, crashed.error) == (True, "it crashed. look.")
    assert (sound.has_run, sound.epoch_s, record.status) == (True, 12_811.67, "unknown")


def test_an_unsteady_case_runs_again_and_the_steadier_run_is_kept(scripted):
    tries = iter([(100.0, 110.0), (200.0, 260.0)])
    scripted(lambda job: [timed(job, *next(tries))])
    record = bench("train", "resnet18", profile=quick(retries=1))
    [case] = record.benchmarks
    assert (case.attempts, case.samples_per_s) == (2, 100)
    assert "at best in 2 tries" in by_id(record)["bench.unsteady"].message


def test_an_interrupted_run_resumes_where_it_was(scripted, tmp_path, monkeypatch):
    class Saving(Listener):
        def checkpoint(self, record):
            save_record(record, tmp_path / "run.json")

    def script(job):
        if job.case.batch_size == 3:
            raise KeyboardInterrupt
        if job.case.batch_size == 2:
            raise MeasurementError("it crashed.")
        yield timed(job, 7.0)

    def run(**options):
        return bench("train", "resnet18", batch_size=[1, 2, 3], **{"profile": quick()} | options)

    scripted(script)
    with pytest.raises(KeyboardInterrupt):
        run(listener=Saving())
    jobs = scripted(steady)
    record = run(resume=tmp_path / "run.json")
    assert [job.case.batch_size for job in jobs] == [2, 3]
    assert [case.samples_per_s for case in record.benchmarks] == [7, 100, 100]
    with pytest.raises(InputError, match=r"another bench\.seed"):
        run(resume=tmp_path / "run.json", profile=quick(seed=1))
    monkeypatch.setenv("IOPATH_HOST", "another")
    with pytest.raises(InputError, match="another host"):
        run(resume=tmp_path / "run.json")


@pytest.fixture
def sampled_gpu(monkeypatch):
    """A sample each second. From 10 s it draws 400 W, and from 20 s it is throttled."""
    samples = [
        GpuSample(
            time_s=second,
            utilization_fraction=1,
            sm_activity_fraction=None,
            power_w=400 if second >= 10 else 50,
            sm_clock_hz=1e9,
            temperature_c=40 + second,
            throttles=("software-thermal",) * (second >= 20),
        )
        for second in range(30)
    ]
    unknown = ("job_run_queue_s", "job_requested_bytes", "job_storage_bytes", "throttled_s")
    host = HostSample(
        time_s=9, job_cpu_s=0, busy_cpu_s=0, cpu_reference_s=0.002, **dict.fromkeys(unknown)
    )
    monkeypatch.setattr(attempt.Sampler, "timeline", lambda _: Timeline(host=[host], gpu=samples))
    monkeypatch.setattr(attempt.Sampler, "follow_gpu", lambda *_: None)
    card = SimpleNamespace(other_process_count=lambda: 1)
    monkeypatch.setattr(attempt.gpu, "card_at", lambda _address: card)


@pytest.mark.parametrize(("name", "watts", "others"), [("A GPU", 400, 1), (None, None, None)])
def test_telemetry_is_of_the_timed_windows_alone(scripted, sampled_gpu, name, watts, others):
    """With no name, the case fell back to the CPU."""
    windows = [UsingGpu("0000:01:00.0"), TimedWindow(10, 12), TimedWindow(15, 18)]
    scripted(lambda job: [*windows, timed(job, device_name=name)], **TWO_GPUS)
    [case] = bench("train", "resnet18", profile=quick(device="auto")).benchmarks
    seen = case.telemetry
    assert (seen.power_w, seen.other_gpu_processes) == (watts, others)
    assert (seen.highest_temperature_c, seen.throttles) == ((58, ()) if name else (None, None))


def test_windows_of_one_sample_each_have_power_and_utilisation(scripted, sampled_gpu):
    windows = [UsingGpu("0000:01:00.0"), TimedWindow(8.9, 9.1), TimedWindow(9.9, 10.1)]
    scripted(lambda job: [*windows, timed(job, 450.0, device_name="A GPU")], **TWO_GPUS)
    [case] = bench("train", "resnet18", profile=quick(device="auto")).benchmarks
    seen = case.telemetry
    assert (seen.power_w, seen.utilization_fraction, seen.sm_clock_hz) == (225, 1, 1e9)
    assert (seen.cpu_reference_s, case.samples_per_joule) == (0.002, 2)


def test_a_soak_that_dies_keeps_its_points_each_with_its_own_samples(scripted, sampled_gpu):
    def script(_job):
        for start_s in (0, 10, 20):
            yield TimedWindow(start_s, start_s + 9)
            memory = {"host_memory_bytes": 1, "device_memory_bytes": 1}
            yield Soaked(SoakPoint(time_s=start_s + 9, samples_per_s=5, **memory))
        raise MeasurementError("it crashed.")

    scripted(script)
    record = bench("soak", "resnet18", profile=quick())
    points = [(one.power_w, one.throttled_fraction) for one in record.benchmarks[0].points]
    assert points == [(50, 0), (400, 0), (400, 1)]
    assert (record.status, by_id(record)["bench.died"].status) == ("fail", "fail")


@pytest.mark.parametrize(
    ("searched", "alone", "expected"),
    [
        (30, 33, (33, "out of memory.", None)),
        (30, 0, (None, None, "even at batch 1, out of memory.")),
    ],
)
def test_fresh_workers_settle_the_largest_batch(scripted, searched, alone, expected):
    def script(job):
        size = job.only_batch or searched
        if job.only_batch and size > alone:
            raise OutOfMemoryError("out of memory.")
        yield Measured(replace(job.case, largest_batch=size))
        if not job.only_batch:
            raise MeasurementError("the search was killed.")

    scripted(script)
    [case] = bench("max-batch", "resnet18", profile=quick()).benchmarks
    assert (case.largest_batch, case.limited_by, case.skipped) == expected


def test_a_checkpoint_that_fails_costs_only_the_recovery(scripted):
    def script(job):
        yield timed(job, 100.0 + 50 * (job.case.ranks - 1))
        if job.checkpoints:
            raise MeasurementError("the disk is full.")

    jobs = scripted(script)
    record = bench("scaling", "resnet18", scaling="weak", profile=quick())
    one, two = record.benchmarks
    assert (one.recovery_error, two.recovery_error) == (None, "the disk is full.")
    assert (two.speed_up, two.efficiency_fraction) == (1.5, 0.75)
    assert (jobs[0].threads == jobs[1].threads, record.status) == (True, "unknown")


def test_a_device_that_keeps_failing_is_not_tried_with_every_operator(scripted):
    def script(_job):
        yield from ()
        raise MeasurementError("no device.")

    jobs = scripted(script)
    record = bench_ops(["add", "sub", "mul"], profile=quick())
    assert (len(jobs), [case.error for case in record.benchmarks]) == (3, ["no device."] * 6)


def test_a_new_kind_is_one_module(scripted, monkeypatch):
    class ToyCase(ModelCase, frozen=True, kw_only=True, tag="toy"):
        pass

    kind = model_kind(
        "Toy",
        cases=lambda grid: grid.cases(ToyCase, precision=grid.precisions, batch_size=[1, 2]),
        view=lambda cases: [case_table(cases, {"samples/s": rate})],
    )
    monkeypatch.setitem(sys.modules, "iopath_bench.bench.kinds.toy", SimpleNamespace(KIND=kind))
    scripted(steady)
    with recording("bench", {}, None) as run:
        Runner(run, quick(price=2)).carry_out([("toy", Matrix(models=("resnet18",)))])
    heading, table, costs = cases_view(run.record)
    assert (heading.text, table.rows[1], run.record.status) == (
        "Toy",
        ["resnet18 batch 2", "100"],
        "pass",
    )
    assert costs.rows[0][1] == "180,000"
