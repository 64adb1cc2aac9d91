"""Which rank this process is, from its process group or its launcher."""

import os
import sys
from typing import NamedTuple

import torch

from iopath_bench.core.errors import InputError

# Each launcher's variables for the rank and the world size. One that may start another comes
# after it: mpirun and torchrun inherit the variables of the srun that reached their node.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),  # torchrun, DeepSpeed, Accelerate, Ray
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),  # MPICH, Intel MPI
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),  # a batch script has SLURM_NTASKS, and runs alone
)
_RANKS_WITH_NO_SIZE = ("LOCAL_RANK", "PMIX_RANK", "PALS_RANKID")
_LIGHTNING = ("lightning", "pytorch_lightning", "lightning_fabric")


class Place(NamedTuple):
    rank: int
    world_size: int


ALONE = Place(0, 1)


def given_place(rank: int | None, world_size: int | None) -> Place | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise InputError("give rank and world_size together, or neither.")
    return Place(rank, world_size)


def place_in_group() -> Place | None:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return Place(torch.distributed.get_rank(), torch.distributed.get_world_size())
    return None


def current_place() -> Place:
    return place_in_group() or _place_from_launcher()


def _place_from_launcher() -> Place:
    if _is_started_by_lightning():
        return ALONE  # until it makes the group, as in the first process, which has no variables
    for rank_name, size_name in _LAUNCHERS:
        rank, size = _number(rank_name), _number(size_name)
        if rank is None or size is None:
            if rank or (size or 1) > 1:
                half = rank_name if size is None else size_name
                raise _unknown_rank(f"of {rank_name} and {size_name}, only {half} is set")
        elif size > 1 and rank_name == "SLURM_PROCID" and "SLURM_PTY_PORT" in os.environ:
            raise _unknown_rank(f"srun --pty started {size} tasks, and only one may run this")
        elif size > 1 or rank_name != "SLURM_PROCID":  # a lone task may have started the ranks
            return Place(rank, size)
    for name in _RANKS_WITH_NO_SIZE:
        if _number(name):
            raise _unknown_rank(f"{name} is set, but not the number of ranks")
    return ALONE


def _is_started_by_lightning() -> bool:
    has_its_variables = {"LOCAL_RANK", "NODE_RANK", "WORLD_SIZE"} <= os.environ.keys()
    is_imported = any(name in sys.modules for name in _LIGHTNING)
    return has_its_variables and is_imported and "RANK" not in os.environ


def _number(name: str) -> int | None:
    """`None` also for -1, which stands for "not distributed"."""
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None


def _unknown_rank(reason: str) -> InputError:
    return InputError(
        f"cannot tell this process's rank: {reason}. "
        "Give ImageLoader rank and world_size (0 and 1 for all the data), "
        "or call torch.distributed.init_process_group first."
    )
