import sys

import pytest

from iopath_bench import InputError, MeasurementError
from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.plan import make_plan
from iopath_bench.system.record.machine import Gpu
from tests.support.feeds import dataset, machine

ONE_GPU = [Gpu(address="0000:3b:00.0", name="A GPU", memory_bytes=None)]


def plan(on, **flags):
    return make_plan(load_profile(saturate=flags).saturate, on)


@pytest.mark.parametrize(
    ("on", "flags", "expected"),
    [
        (machine(gpus=ONE_GPU), {}, ("gpu", 16, 256)),
        (machine(gpus=ONE_GPU, cpu_quota_cores=2.5), {}, ("gpu", 3, 256)),
        (machine(128, gpus=ONE_GPU), {}, ("gpu", 32, 256)),
        (machine(gpus=ONE_GPU), {"device": "cpu"}, ("cpu", 4, 8)),
        (machine(gpus=[]), {"workers": 0}, ("cpu", 0, 8)),
        (machine(gpus=ONE_GPU), {"emulate": "h100", "batch_size": 64}, ("emulated", 16, 64)),
    ],
)
def test_defaults_follow_the_machine(on, flags, expected):
    made = plan(on, **flags)
    assert (made.consumer, made.workers, made.batch_size) == expected


def test_ranks_share_the_cores_and_each_gets_a_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6")
    made = plan(machine(gpus=8 * ONE_GPU), gpus=2)
    assert (made.workers, made.placement.gpus) == (8, ("4", "5"))
    with pytest.raises(InputError, match="the 3 visible GPUs"):
        plan(machine(gpus=8 * ONE_GPU), gpus=4)


def test_only_gpus_joins_the_other_nodes_of_a_launcher(monkeypatch):
    step = {"STEP_NUM_TASKS": 3, "PROCID": 2, "STEP_NODELIST": "gpu[07-08,12],x", "JOB_ID": 5}
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    cluster = plan(machine(), gpus=4).placement.cluster
    assert (cluster.node, cluster.node_count, cluster.host) == (2, 3, "gpu07")
    assert plan(machine()).placement.rank_count == 1
    with pytest.raises(InputError, match="--verify works on one node"):
        plan(machine(), gpus=4, verify=True)


@pytest.mark.parametrize(
    ("data", "limit_bytes", "cache"),
    [
        (dataset(), None, "warm"),
        (dataset(), 10**8, "cold"),
        (dataset(generated=True), None, "cold"),
        (dataset(file_count=10**7), None, "cold"),
        (dataset(fully_listed=False), None, "cold"),
    ],
)
def test_only_a_users_data_that_fits_the_cache_is_judged_warm(data, limit_bytes, cache):
    assert plan(machine(memory_limit_bytes=limit_bytes)).cache_for(data) == cache


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ({"model": "resnet5O"}, "did you mean resnet50?"),
        ({"emulate": "h1000"}, "did you mean h100?"),
        ({"emulate": "nan"}, "needs a number of samples/s"),
        ({"emulate": -5}, "needs a number of samples/s"),
        ({"model": "resnet18", "emulate": "v100"}, "no figure"),
        ({"loader": "stok"}, "did you mean stock?"),
        ({"loader": "gpu", "emulate": 10}, "try --loader fast"),
        ({"model": "bert-base", "framework": "tensorflow"}, "no tensorflow version"),
        ({"framework": "jax"}, "framework"),
    ],
)
def test_a_wrong_setting_is_explained(flags, phrase):
    with pytest.raises(InputError) as raised:
        plan(machine(), **flags)
    assert phrase in f"{raised.value.message} {raised.value.hint}"


def test_a_missing_extra_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.raises(MeasurementError) as raised:
        plan(machine(), framework="tensorflow")
    assert 'pip install ".[tensorflow]"' in raised.value.hint


def test_a_tiny_dev_shm_is_refused_unless_there_are_no_workers():
    tiny = machine(shared_memory_free_bytes=2**20)
    assert plan(tiny, workers=0).workers == 0
    with pytest.raises(MeasurementError, match="/dev/shm") as raised:
        plan(tiny)
    assert "--shm-size" in raised.value.hint
