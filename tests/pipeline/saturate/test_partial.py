"""A part that fails costs that part alone, and a part of the data gives no verdict on all of it."""

import shutil

import pytest
from PIL import Image

from benchmarks.rigs.running import QUICK, finish, wait_for_progress
from tests.support.marks import slow

SATURATE = ["saturate", "--profile", QUICK]
AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
# The default from Python 3.14: docs.python.org/3/whatsnew/3.14.html#multiprocessing
FORKSERVER = """
import multiprocessing.context as context
context._default_context._default_context = context._concrete_contexts["forkserver"]
"""
A_DATALOADER = """
import torch
class Zeros(torch.utils.data.Dataset):
    def __len__(self): return 10**6
    def __getitem__(self, index): return torch.zeros(4)
def build(): return torch.utils.data.DataLoader(Zeros(), batch_size=4, num_workers=1)
"""
A_KERNEL_TOO_LARGE = """
class OutOfResources(Exception): pass
class Loader(list): batch_size = 1
def step(batch): raise OutOfResources("out of resource: shared memory, Required: 232448")
def build(): return Loader([1, 2]), step
"""


def notes(record, finding_id):
    return {one["subject"]: one["message"] for one in record["findings"] if one["id"] == finding_id}


def test_masks_beside_tiffs_give_no_verdict(iopath, tmp_path):
    for name, edge in (("images/0.tif", 1500), ("masks/0.png", 64)):
        (tmp_path / "data" / name).parent.mkdir(parents=True)
        Image.new("RGB", (edge, edge)).save(tmp_path / "data" / name)
    outcome = iopath(*SATURATE, "--data", "data", "--emulate", 200, "--json")
    outcome.assert_error(3, "no verdict", "1 .tif file (6.8 MB)", "--workload")
    assert (outcome.record["status"], outcome.record["feed"]["trials"]) == ("unknown", [])


@pytest.mark.root
def test_a_closed_folder_is_named_and_closed_files_are_refused_at_once(iopath, images, tmp_path):
    for name in ("open", "closed"):
        shutil.copytree(images / "class0", tmp_path / "data" / name)
    (tmp_path / "data/closed").chmod(0)
    iopath.wrapper = AS_A_USER
    arguments = [*SATURATE, "--emulate", 200, "--cache", "cold", "--data"]
    iopath(*arguments, "data").assert_error(3, "closed (Permission denied)")
    for path in (tmp_path / "data/open").iterdir():
        path.chmod(0)
    iopath(*arguments, "data/open").assert_error(2, "none of the files can be read")


@pytest.mark.parametrize(
    ("framework", "during"),
    [
        ("torch", "fed by the loader"),
        slow("torch", "timing reads alone"),
        slow("tensorflow", "fed by the loader"),
    ],
)
def test_files_that_vanish_are_one_line(iopath, images, tmp_path, framework, during):
    shutil.copytree(images, tmp_path / "data")
    job = ["--framework", framework, "--data", "data", "--cache", "cold", "--emulate", 5000]
    process = iopath.start(*SATURATE, *job)
    wait_for_progress(process, during)
    (tmp_path / "data").rename(tmp_path / "elsewhere")
    finish(process).assert_error(3, "error: the dataset's files went away during the run")


@pytest.mark.root
def test_a_broken_loader_a_full_scratch_disk_and_forkserver_cost_no_verdict(iopath, images):
    iopath.plant(FORKSERVER)
    (iopath.folder / "planted/webdataset.py").write_text('raise ImportError("numpy failed")')
    room = "$(($(du -sk disk | cut -f1) + 1024))k"
    iopath.mount_first(
        "mkdir disk",
        "mount -t tmpfs disk disk",
        f"cp -r {images} disk/data",
        f"mount -o remount,size={room} disk",
    )
    job = ["--data", "disk/data", "--scratch", "disk/scratch", "--cache", "cold", "--verify"]
    outcome = iopath(*SATURATE, *job, "--emulate", 50_000, "--json")
    record, feed = outcome.record, outcome.record["feed"]
    measured = {fix["id"] for fix in feed["fixes"] if fix["measured_samples_per_s"]}
    helpful = {fix["id"] for fix in feed["fixes"] if fix["helps"] and fix["change"]}

    assert (outcome.code, record["complete"]) == (1, True)
    assert "numpy failed" in notes(record, "feed.not-measured")["--loader webdataset"]
    assert "No space left" in notes(record, "feed.not-measured")["storage probe"]
    assert "No space left" in notes(record, "feed.not-verified")["loader-memmap"]
    assert "loader-fast" in measured
    assert helpful - measured == {"loader-memmap"}
    assert (feed["cache"], feed["stages"][0]["samples_per_s"]) == ("warm", None)


@pytest.mark.slow
def test_a_library_that_crashes_as_it_loads_costs_no_verdict(iopath, images):
    iopath.plant("")
    (iopath.folder / "planted/simplejpeg.py").write_text("import os; os.abort()")
    outcome = iopath(*SATURATE, "--data", images, "--emulate", 50_000, "--json")
    assert (outcome.code, outcome.record["complete"]) == (1, True)
    assert "SIGABRT" in notes(outcome.record, "feed.not-measured")["other loaders"]


@pytest.mark.slow
def test_a_workload_runs_under_forkserver(iopath, tmp_path):
    iopath.plant(FORKSERVER)
    (tmp_path / "job.py").write_text(A_DATALOADER)
    outcome = iopath(*SATURATE, "--workload", "job.py:build", "--emulate", 20)
    assert outcome.stdout.startswith("FED"), outcome.stderr


def test_a_kernels_shared_memory_is_not_dev_shm(iopath, tmp_path):
    (tmp_path / "job.py").write_text(A_KERNEL_TOO_LARGE)
    outcome = iopath(*SATURATE, "--workload", "job.py:build")
    outcome.assert_error(2, "job.py, line 4, failed with OutOfResources: out of resource")
    assert "/dev/shm" not in outcome.stderr
