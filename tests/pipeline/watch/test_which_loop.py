"""Real jobs whose verdict or advice once came from the wrong loop, phase or worker."""

import sys

import pytest

HEAD = """
import time, torch
from torch.utils.data import DataLoader, IterableDataset
class Slow(torch.utils.data.Dataset):
    def __init__(self, count, seconds): self.count, self.seconds = count, seconds
    def __len__(self): return self.count
    def __getitem__(self, i): time.sleep(self.seconds); return {"x": torch.zeros(4)}
"""
LOADS_IN_A_THREAD = """
import queue, threading
def fill(q):
    for batch in DataLoader(Slow(10, 0.04)): q.put(batch)
    q.put(None)
threading.Thread(target=fill, args=(q := queue.Queue(4),)).start()
while q.get() is not None: time.sleep(0.01)
with torch.no_grad():
    for _ in DataLoader(Slow(30, 0)): time.sleep(0.05)
"""
TRAINER = """
from transformers import Trainer, TrainingArguments
class Model(torch.nn.Linear):
    def forward(self, x): time.sleep(0.1); return {"loss": super().forward(x).sum()}
args = TrainingArguments(
    "out", eval_strategy="epoch", save_strategy="no", per_device_train_batch_size=1, use_cpu=True
)
Trainer(Model(4, 1), args, train_dataset=Slow(8, 0), eval_dataset=Slow(16, 0.06)).train()
"""
SAVES_AND_EVALUATES = """
import gzip
state, weight = torch.randn(500_000), torch.ones(4, requires_grad=True)
validation = DataLoader(Slow(8, 0.1), num_workers=2, persistent_workers=True)
for epoch in range(3):
    for batch in DataLoader(Slow(8, 0)):
        (batch["x"] * weight).sum().backward()
        time.sleep(0.1)
    for _ in range(4):
        with gzip.open("state.gz", "wb") as file: torch.save(state, file)
    list(validation)
"""
ONE_SHARD = """
class OneShard(IterableDataset):
    def __iter__(self):
        if torch.utils.data.get_worker_info().id == 0:
            for _ in range(60): time.sleep(0.04); yield torch.zeros(4)
for _ in DataLoader(OneShard(), num_workers=2, persistent_workers=True): time.sleep(0.01)
"""
# Its `__iter__` replaces DataLoader's: torchdata/stateful_dataloader/stateful_dataloader.py.
STATEFUL = """
from torchdata.stateful_dataloader import StatefulDataLoader
loader = StatefulDataLoader(Slow(10, 0), num_workers=1, worker_init_fn=lambda _: time.sleep(0.5))
for epoch in range(3):
    for _ in loader: time.sleep(0.02)
"""
IMAGES = """
import sys
from iopath_bench.loaders import ImageLoader
loader = ImageLoader(sys.argv[1], batch_size=8, workers=0, device="cpu")
for epoch in range(2):
    for _ in loader: pass
"""
COMPILED = """
layer = torch.nn.Linear(4, 1)
@torch.compile(backend="eager")
def step(batch): layer(batch["x"]).sum().backward()
for batch in DataLoader(Slow(9, 0)): step(batch)
"""


def watch(iopath, script, *arguments):
    (iopath.folder / "job.py").write_text(HEAD + script)
    outcome = iopath("watch", "--json", sys.executable, "job.py", *arguments)
    assert outcome.code == 0, outcome.stderr
    return outcome, outcome.record["feed"]["ranks"][0]["training"]


def test_validation_is_not_judged_in_place_of_training_that_loads_in_a_thread(iopath):
    outcome, training = watch(iopath, LOADS_IN_A_THREAD)
    assert training["phases_s"]["steady"] > 1
    feed = outcome.record["feed"]
    assert (outcome.record["status"], feed["delivered_samples_per_s"]) == ("unknown", None)


@pytest.mark.slow
def test_hugging_faces_evaluation_is_not_training(iopath):
    pytest.importorskip("accelerate")
    outcome, training = watch(iopath, TRAINER)
    assert training["batches"] <= 24
    assert training["evaluation_wait_s"] >= 3 * 16 * 0.06
    assert outcome.finding("job.evaluation")


@pytest.mark.alone
def test_saving_and_evaluation_get_the_advice_that_fits_them(iopath):
    outcome, training = watch(iopath, SAVES_AND_EVALUATES)
    assert "saving checkpoints" in outcome.finding("feed.starvation")["message"]
    running_s = sum(training["phases_s"].values()) - training["phases_s"]["start-up"]
    assert outcome.record["feed"]["delivered_samples_per_s"] == pytest.approx(20 / running_s)
    saving = outcome.finding("job.checkpoints")
    assert ("busy on the CPU" in saving["message"], "disk" in saving["fix"]) == (True, False)
    assert "more than its 2 workers" in outcome.finding("job.evaluation")["fix"]


@pytest.mark.alone
def test_one_shard_is_not_cured_with_more_workers(iopath):
    outcome, _ = watch(iopath, ONE_SHARD)
    assert "only 1 of the 2 workers" in outcome.finding("feed.cause")["message"]
    assert "more-workers" not in [fix["id"] for fix in outcome.record["feed"]["fixes"]]


def test_a_stateful_dataloaders_epochs_are_seen(iopath):
    pytest.importorskip("torchdata")
    _, training = watch(iopath, STATEFUL)
    assert training["epoch_boundaries"] == 2
    assert training["boundary_wait_s"] >= 1


def test_an_image_loaders_epochs_and_samples_are_seen(iopath, images):
    outcome, training = watch(iopath, IMAGES, images)
    assert (training["loader"]["name"], training["epoch_boundaries"]) == ("ImageLoader", 1)
    assert sum(span["samples"] or 0 for span in outcome.record["timeline"]["spans"]) == 2 * 96


@pytest.mark.slow
def test_a_backward_pass_in_a_compiled_step_is_seen_and_raises_no_warning(iopath):
    outcome, training = watch(iopath, COMPILED)
    assert outcome.stderr.startswith("Saved")
    assert training["timed_backward_passes"] == 9
