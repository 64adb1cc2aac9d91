"""The workloads and the training step, against known answers."""

import copy
import math
from importlib.util import find_spec
from statistics import fmean

import pytest
import torch
from msgspec.structs import replace

from iopath_bench.bench.worker.profiling import sample_flops
from iopath_bench.models.catalog import find_model
from iopath_bench.models.device import Device
from iopath_bench.models.tasks import build_task, fluid, start_simulation
from iopath_bench.models.training import Method, TrainingStep, blocks_of

CPU = Device("cpu")


@pytest.fixture(autouse=True)
def seeded():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_the_vortex_decays_as_the_navier_stokes_equations_say(monkeypatch):
    # So slow a flow is linear: its energy falls as exp(-2 viscosity k² t), with k² = 3 (2π/edge)².
    monkeypatch.setattr(fluid, "_PEAK_SPEED", 0.002)
    edge, steps = 24, 80
    solver = start_simulation(find_model("fluid3d", edge), CPU.target, 1, compiled=False)

    def energy_after(count):
        for _ in range(count):
            solver.step()
        return float(torch.stack(fluid._moments(solver._populations)[1]).double().square().mean())

    rate = math.log(energy_after(30) / energy_after(steps)) / steps
    assert rate == pytest.approx(2 * fluid.VISCOSITY * 3 * (2 * math.pi / edge) ** 2, rel=0.03)


def test_ppo_learns_to_balance_a_pendulum():
    pendulum = replace(find_model("ppo", 128), builders={"torch": "InvertedPendulum-v5"})
    learner = start_simulation(pendulum, CPU.target, 8, compiled=False)
    learner.step()
    at_first = fmean(learner.returns)
    for _ in range(7):
        learner.step()
    assert fmean(learner.returns) > 2 * at_first


SHALLOW = {"encoder_layers": 1, "decoder_layers": 2, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
NARROW_RESNET = {
    "model_type": "rt_detr_resnet",
    "depths": [1] * 4,
    "hidden_sizes": [32] * 4,
    "out_indices": [2, 3, 4],
}
TINY = {
    "bert-large": {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2},
    "detr": SHALLOW | {"backbone": "test_resnet"},
    "rt-detr": SHALLOW | {"backbone_config": NARROW_RESNET, "hidden_expansion": 0.125},
}


def small(name, size):
    model = find_model(name, size)
    return replace(model, options=model.options | TINY.get(name, {}))


@pytest.mark.parametrize(
    ("name", "size"),
    [("bert-large", 16), ("timm:test_resnet", 32), ("detr", 64), ("rt-detr", 128), ("yolo11n", 64)],
)
def test_a_model_trains_with_checkpointing(name, size):
    model = small(name, size)
    if name == "yolo11n" and not find_spec("ultralytics"):
        pytest.skip("needs the yolo extra")
    task = build_task(model)
    method = Method(precision="fp32", optimizer=model.optimizer, checkpointing=True)
    train, batch = TrainingStep(task, CPU, method), task.make_batch(2)
    before = [weights.clone() for weights in task.network.parameters()]
    assert torch.isfinite(train(batch))
    assert not all(map(torch.equal, before, task.network.parameters()))
    if task.postprocess:
        with torch.inference_mode():
            assert len(task.postprocess(task.network.eval()(batch[0]))) == 2


def test_accumulating_and_checkpointing_take_the_same_step_as_one_large_batch():
    task = build_task(find_model("tests/jobs/small_models.py:plain"))
    other, (inputs, labels) = copy.deepcopy(task), task.make_batch(8)
    TrainingStep(task, CPU, Method(precision="fp32"))((inputs, labels))
    train = TrainingStep(other, CPU, Method(precision="fp32", accumulation=2, checkpointing=True))
    for half in zip(inputs.chunk(2), labels.chunk(2), strict=True):
        train(half)
    torch.testing.assert_close(other.network.state_dict(), task.network.state_dict())


@pytest.mark.parametrize(
    ("name", "macs", "blocks"), [("resnet50", 4.11e9, 16), ("vit-b-16", 17.58e9, 12)]
)
def test_the_flops_are_the_published_ones(name, macs, blocks):
    shapes_only = Device("cpu")
    shapes_only.target = torch.device("meta")
    with shapes_only.target:
        task = build_task(find_model(name))
    assert sample_flops(task, shapes_only) == pytest.approx(6 * macs, rel=0.01)
    assert len(list(blocks_of(task.network))) == blocks


@pytest.mark.parametrize(("name", "count"), [("bert-large", 336.2e6), ("resnet200", 64.67e6)])
def test_a_large_model_has_its_published_size(name, count):
    with torch.device("meta"):
        network = build_task(find_model(name)).network
    assert sum(one.numel() for one in network.parameters()) == pytest.approx(count, rel=0.001)
