import pytest

from iopath_bench import InputError
from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.saturate.plan import make_plan
from iopath_bench.system.record.machine import Gpu
from tests.support.feeds import dataset, machine

ONE_GPU = [Gpu(address="0000:3b:00.0", name="A GPU", memory_bytes=None)]


def plan(on, **flags):
    return make_plan(load_profile(saturate=flags), on)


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
    assert (made.workers, made.gpus) == (8, ["4", "5"])
    with pytest.raises(InputError, match="the 3 GPUs in sight"):
        plan(machine(gpus=8 * ONE_GPU), gpus=4)


def test_only_gpus_joins_the_other_nodes_of_a_launcher(monkeypatch):
    step = {"STEP_NUM_TASKS": 3, "PROCID": 2, "STEP_NODELIST": "gpu[07-08,12],x", "JOB_ID": 5}
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    cluster = plan(machine(), gpus=4).cluster
    assert (cluster.node, cluster.node_count, cluster.host) == (2, 3, "gpu07")
    assert plan(machine()).rank_count == 1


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
