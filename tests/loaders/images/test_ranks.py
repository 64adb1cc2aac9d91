"""Across ranks, each sample comes once an epoch."""

import copy
import json
import os
import pickle
import subprocess
import sys
from itertools import islice

import pytest
import torch

from iopath_bench import InputError
from iopath_bench.loaders import ImageLoader
from tests.jobs import ranks
from tests.support.slurm import slurm_cluster

SMALL = {"size": 8, "device": "cpu", "workers": 0}
JOB = ranks.__file__
SRUN = "SLURM_PROCID={0} SLURM_NTASKS=2 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2"
ONE_TASK = "SLURM_PROCID=0 SLURM_NTASKS=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1"


def labels(loader):
    return [label for _, batch in loader for label in batch.tolist()]


@pytest.fixture
def export(monkeypatch):
    def set_all(variables):
        for pair in variables.split():
            monkeypatch.setenv(*pair.split("="))

    return set_all


@pytest.mark.parametrize(
    "variables",
    [
        SRUN,
        "RANK={0} WORLD_SIZE=2",
        "OMPI_COMM_WORLD_RANK={0} OMPI_COMM_WORLD_SIZE=2",
        "PMI_RANK={0} PMI_SIZE=2",
        f"{ONE_TASK} RANK={{0}} WORLD_SIZE=2",
        f"{ONE_TASK} OMPI_COMM_WORLD_RANK={{0}} OMPI_COMM_WORLD_SIZE=2",
    ],
)
def test_a_launchers_variables_split_the_data(numbered, export, variables):
    seen = []
    for rank in range(2):
        export(variables.format(rank))
        seen += labels(ImageLoader(numbered, 4, **SMALL))
    assert sorted(seen) == list(range(23))


@pytest.mark.parametrize(
    "variables", ["SLURM_PROCID=0 SLURM_NTASKS=8", ONE_TASK, "LOCAL_RANK=-1", "WORLD_SIZE=1"]
)
def test_a_process_that_runs_alone_gets_all_the_data(numbered, export, variables):
    export(variables)
    assert sorted(labels(ImageLoader(numbered, 4, **SMALL))) == list(range(23))


@pytest.mark.parametrize(
    "variables",
    [
        "WORLD_SIZE=2",
        "RANK=1",
        "LOCAL_RANK=1",
        f"{ONE_TASK} LOCAL_RANK=1",
        "PMIX_RANK=1",
        "SLURM_PROCID=1 SLURM_NTASKS=2",
        f"{SRUN.format(0)} SLURM_PTY_PORT=4000",
    ],
)
def test_a_rank_in_doubt_is_asked_for(numbered, export, variables):
    export(variables)
    loader = ImageLoader(numbered, 4, **SMALL)  # a group may yet be made
    with pytest.raises(InputError, match="rank and world_size"):
        labels(loader)
    assert len(labels(ImageLoader(numbered, 4, rank=0, world_size=1, **SMALL))) == 23


def test_a_group_made_in_the_middle_of_a_loop_stops_it(numbered, monkeypatch):
    next(batches := iter(ImageLoader(numbered, 4, **SMALL)))
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    with pytest.raises(InputError, match="after init_process_group"):
        next(batches)


def test_the_gpu_that_a_rank_selected_last_gets_the_batches(numbered, monkeypatch):
    def select(index):
        monkeypatch.setattr(torch.cuda, "current_device", lambda: index)

    for name in ("is_available", "is_initialized"):
        monkeypatch.setattr(torch.cuda, name, lambda: True)
    select(1)
    loader = ImageLoader(numbered, 4)
    select(2)
    assert loader.device.index == 2
    select(0)  # as on a new thread
    assert loader.device.index == 1


@pytest.mark.parametrize("peeked_batches", [1, 2, 3, None])
@pytest.mark.parametrize("seeds", [(None, None), (5, 6)])
def test_one_ranks_extra_loops_and_own_seed_spoil_no_epoch(numbered, peeked_batches, seeds):
    loaders = [
        ImageLoader(numbered, 4, rank=rank, world_size=2, seed=seed, **SMALL)
        for rank, seed in enumerate(seeds)
    ]
    orders = set()
    for _ in range(3):
        list(islice(loaders[0], peeked_batches))
        shares = [tuple(labels(loader)) for loader in loaders]
        assert sorted(shares[0] + shares[1]) == list(range(23))
        orders.update(shares)
    assert len(orders) == 6


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_takes_the_rank_of_the_process_that_it_lands_in(numbered, export, duplicate):
    with ImageLoader(numbered, 4, **SMALL | {"workers": 1}) as loader:
        copies = [duplicate(loader)]
        labels(loader)
        copies.append(duplicate(loader))
    seen = []
    for rank, one in enumerate(copies):
        export(f"RANK={rank} WORLD_SIZE=2")
        with one:
            seen += labels(one)
    assert sorted(seen) == list(range(23))


@pytest.mark.parametrize(("count", "batch_size"), [(5, 1), (1, 4)])
def test_ranks_that_cannot_get_as_many_batches_are_all_refused(numbered, count, batch_size):
    for rank in range(2):
        options = {"rank": rank, "world_size": 2} | SMALL
        with pytest.raises(InputError, match="drop_last=True"):
            ImageLoader(numbered[:count], batch_size, **options)
        assert len(ImageLoader(numbered[:count], batch_size, drop_last=True, **options)) == (
            count // (2 * batch_size)
        )


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize("bad", [{0, 2}, {4, 6, 8, 10}, {12}, {0, 2, 12}])
def test_skipping_a_whole_batch_leaves_ranks_as_many(numbered, tmp_path, bad, way):
    samples = [(tmp_path / "gone.jpg" if n in bad else path, n) for path, n in numbered[:14]]
    options = {"train": False, "on_error": "skip", "world_size": 2} | SMALL | way
    loaders = [ImageLoader(samples, 2, rank=rank, **options) for rank in range(2)]
    if len(bad) == 4:  # three samples are left for four batches
        with pytest.raises(InputError, match="rank 0 skipped too many"):
            list(loaders[0])
        return
    batches = [[batch.tolist() for _, batch in loader] for loader in loaders]
    assert [len(own) for own in batches] == [4, 4] == [len(loader) for loader in loaders]
    assert all(batch for own in batches for batch in own)
    assert sorted(n for own in batches for batch in own for n in batch) == sorted(
        set(range(14)) - bad
    )


def assert_each_sample_came_once(folder):
    saved = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]
    epochs = [
        tuple(first + second)
        for epoch in zip(*saved, strict=True)
        for first, second in zip(*epoch, strict=True)
    ]
    assert [sorted(epoch) for epoch in epochs] == [list(range(17))] * 6
    assert len(set(epochs)) == 6


def test_in_a_real_process_group(images, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    arguments = (images, f"file://{tmp_path}/group")
    torch.multiprocessing.start_processes(ranks.plain, arguments, nprocs=2, start_method="fork")
    assert_each_sample_came_once(tmp_path)


@pytest.mark.slow
def test_under_lightning(images, tmp_path):
    command = [sys.executable, JOB, "lightning", images]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=240)
    assert_each_sample_came_once(tmp_path)


@pytest.mark.slow
@pytest.mark.root
def test_under_a_real_srun(images, tmp_path, tmp_path_factory):
    with slurm_cluster(tmp_path_factory.mktemp("slurm"), os.environ, tmp_path) as run:
        done = run("srun", "--ntasks=2", "--overcommit", sys.executable, JOB, "srun", images)
    assert done.returncode == 0, done.stderr
    assert_each_sample_came_once(tmp_path)
