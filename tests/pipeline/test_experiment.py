"""The experiment's own logic, with a script in the workers' place. Nothing here is timed."""

import time
from contextlib import nullcontext
from unittest.mock import MagicMock

import pytest
from msgspec.structs import replace

from iopath_bench import Listener
from iopath_bench.core.errors import MeasurementError
from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record import Record
from iopath_bench.data.messages import Files, FilesListed, ListFiles
from iopath_bench.pipeline import experiment
from iopath_bench.pipeline.experiment import Experiment, Target
from iopath_bench.pipeline.messages import (
    CostsTimed,
    GpuFound,
    LoaderFailed,
    ModelBuilt,
    OnEveryRank,
    TimeReads,
    TrialDone,
)
from iopath_bench.pipeline.record.job import JobFeed
from iopath_bench.pipeline.targets.model import ModelTarget
from iopath_bench.process.messages import Failed
from iopath_bench.system.record.machine import Gpu
from iopath_bench.system.run import Run
from tests.support.feeds import dataset, machine, trial

GPU = "0000:3b:00.0"
COSTS = {"stock": 0.008, "uint8": 0.005, "fast": 0.003, "webdataset": 0.005, "memmap": 0.001}
FED = {"ceiling": 1000, "decode": 2000, "delivered": 1000, "storage": 50_000}
CPU_BOUND = {"ceiling": 4000, "decode": 2000, "delivered": 2000, "storage": 50_000}
LATENCY = {**CPU_BOUND, "delivered": 400, "storage": 500, "storage-more-readers": 2000}
CAPPED = {**LATENCY, "delivered": 490, "storage-more-readers": 500}
VERDICT = ["storage", "decode", "ceiling", "copy", "delivered"]


class Script(Listener):
    """Answers each job with the given rates, on 16 cores. What `fails` names raises instead."""

    def __init__(self, folder, rates, fails=()):
        self.folder, self.rates, self.fails = folder, rates, fails
        self.log, self.launches, self.saved_fixes = [], [], []

    def checkpoint(self, record):
        self.saved_fixes.append(record.feed.fixes if record.feed else ())

    def run_worker(self, job, on_result=None, **_options):
        if isinstance(job, ListFiles):
            return [FilesListed(dataset(path=f"{self.folder}/data"), Files(["a.jpg"], [0]))]
        self.launches.append(job)
        for part in job.jobs if isinstance(job, OnEveryRank) else [job]:
            for message in self._answers(part):
                on_result(message)
        return []

    def _answers(self, job):
        if isinstance(job, TimeReads):
            yield self._timed(job.name, readers=job.readers)
        elif job.fixes:
            yield from (self._timed("fix", fix.id) for fix in job.fixes)
        else:
            yield ModelBuilt(
                framework_version="2", device=None, precision=None, batch_bytes=1000, is_pinned=None
            )
            yield GpuFound(GPU)
            yield from map(self._timed, VERDICT[1:])
            self._do("costs")
            yield LoaderFailed("gpu", Failed("machine", "nvJPEG did not start.", None))
            yield CostsTimed(COSTS)

    def _timed(self, name, fix=None, readers=None):
        self._do(fix or name)
        rate = self.rates.get(name, 3000 if fix else 100_000)
        cores = 0.008 * rate * (name in ("decode", "delivered"))
        done = trial(name, rate, readers=readers, job_cores=cores, free_cores=16 - cores)
        return TrialDone(replace(done, fix=fix))

    def _do(self, name):
        if name in self.fails:
            raise MeasurementError(f"{name} broke.")
        self.log.append(name)


@pytest.fixture
def carry_out(tmp_path, monkeypatch):
    def carry_out(rates, fails=(), target=ModelTarget, **flags):
        carry_out.script = script = Script(tmp_path, rates, fails)
        links = MagicMock()
        links.add_busy_gpu = lambda address: script.log.append(f"link {address}")
        sampler = MagicMock(evidence=lambda done, *_: done.evidence, timeline=lambda: None)
        monkeypatch.setattr(experiment, "run_worker", script.run_worker)
        monkeypatch.setattr(experiment, "path_links", lambda *_: nullcontext(links))
        monkeypatch.setattr(experiment, "Sampler", lambda *_: nullcontext(sampler))
        monkeypatch.setattr(experiment, "taking_turn", lambda *_, **__: nullcontext())
        (tmp_path / "data").mkdir()
        usual = {
            "data": f"{tmp_path}/data",
            "scratch": str(tmp_path),
            "cache": "cold",
            "fio": False,
        }
        node = machine(gpus=[Gpu(address=GPU, name="A GPU", memory_bytes=None)])
        script.record = Record(
            format=1, version="", command="saturate", started_at="", settings={}, machine=node
        )
        run = Run(script.record, script, time.monotonic())
        one = Experiment(run, load_profile(saturate=usual | flags))
        one.carry_out(target(one))
        return script

    return carry_out


def notes(script, finding_id):
    return {one.subject: one.message for one in script.record.findings if one.id == finding_id}


def probes(script):
    return [name.removeprefix("storage-") for name in script.log if name.startswith("storage-")]


def measured(script):
    return [fix.id for fix in script.record.feed.fixes if fix.measured_samples_per_s]


@pytest.mark.parametrize(
    ("rates", "bottleneck", "expected"),
    [
        (FED, "none", []),
        (CPU_BOUND, "cpu", ["records"]),
        (LATENCY, "storage-latency", ["more-readers", "whole-files", "stream", "records"]),
        (
            CAPPED | {"storage-whole-files": 500},
            "storage-bandwidth",
            ["more-readers", "small-requests", "whole-files", "stream", "records"],
        ),
    ],
)
def test_storage_is_probed_as_far_as_it_may_limit(carry_out, rates, bottleneck, expected):
    script = carry_out(rates)
    assert (script.record.feed.bottleneck, probes(script)) == (bottleneck, expected)


def test_the_gpus_link_is_read_once_and_straight_after_the_copy(carry_out):
    assert carry_out(FED).log == [*VERDICT[:4], f"link {GPU}", "delivered", "costs"]


def test_a_worker_that_fails_before_the_verdict_leaves_what_it_measured(carry_out):
    with pytest.raises(MeasurementError, match="delivered broke"):
        carry_out(CPU_BOUND, fails=["delivered"])
    feed = carry_out.script.record.feed
    assert (feed.ceiling_samples_per_s, feed.starved_fraction) == (4000, None)
    assert feed.stages[0].samples_per_s == 50_000


def test_nothing_that_fails_after_the_two_rates_costs_the_verdict(carry_out):
    script = carry_out(LATENCY, fails=["costs", "storage-stream"])
    assert notes(script, "feed.not-measured") == {
        "other loaders": "not measured: costs broke.",
        "storage probe": "not measured: storage-stream broke.",
    }
    assert probes(script) == ["more-readers", "whole-files", "records"]
    assert script.record.feed.bottleneck == "storage-latency"


def test_a_gpu_decoder_that_fails_is_named(carry_out):
    assert "nvJPEG" in notes(carry_out(CPU_BOUND), "feed.gpu-decoding")["--loader gpu"]


def test_every_prediction_is_on_record_before_its_fix_is_tried(carry_out):
    script = carry_out(CPU_BOUND, verify=True)
    first, last = next(filter(None, script.saved_fixes)), script.record.feed.fixes
    assert not any(fix.measured_samples_per_s for fix in first)
    assert {fix.id: fix.predicted_range for fix in first} == {
        fix.id: fix.predicted_range for fix in last
    }
    assert len(measured(script)) == 3


def test_a_fix_that_cannot_run_is_named_and_the_next_takes_its_place(carry_out):
    script = carry_out(CPU_BOUND, fails=["loader-memmap"], verify=True)
    assert list(notes(script, "feed.not-verified")) == ["loader-memmap"]
    assert sorted(measured(script)) == ["loader-fast", "loader-uint8", "loader-webdataset"]


def test_with_no_place_for_shards_no_packed_loader_is_probed_or_tried(carry_out, tmp_path):
    script = carry_out(CPU_BOUND, verify=True, scratch=f"{tmp_path}/data/inside")
    assert sorted(notes(script, "feed.not-verified")) == ["loader-memmap", "loader-webdataset"]
    assert (probes(script), sorted(measured(script))) == ([], ["loader-fast", "loader-uint8"])


def test_a_packed_loader_is_refused_a_scratch_folder_inside_the_data(carry_out, tmp_path):
    with pytest.raises(MeasurementError, match="inside the dataset"):
        carry_out(FED, loader="webdataset", scratch=f"{tmp_path}/data/inside")


def test_without_fio_the_rest_is_measured(carry_out, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    script = carry_out(FED, fio=True)
    assert "fio is not installed" in notes(script, "storage.not-measured")["fio"]
    assert script.record.feed.bottleneck == "none"


def test_nodes_run_every_probe_in_one_launch_whatever_they_see(carry_out, monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    script = carry_out(FED, gpus=1)
    assert probes(script) == ["more-readers", "small-requests", "whole-files"]
    assert (len(script.launches), script.record.feed.node_count) == (1, 2)


def test_a_new_target_needs_only_to_measure(carry_out):
    class Toy(Target):
        def __init__(self, experiment):
            self.record = experiment.run.record

        def measure(self):
            trials = trial("ceiling", 100), trial("delivered", 40)
            self.record.feed = JobFeed(name="toy", consumer="cpu", trials=trials)

    script = carry_out({}, target=Toy, verify=True)
    assert "toy gets 40 of the 100 samples/s" in notes(script, "feed.starvation")["toy"]
