"""One of torchrun's ranks, joined to the others."""

import os
import tempfile
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from iopath_bench.models.device import Device
from iopath_bench.process.channel import Channel


@dataclass(frozen=True)
class Ranks:
    rank: int
    count: int
    device: Device
    backend: str
    _hosts: Any
    """A group on the CPUs, so that agreeing does not wait for a GPU's queue."""

    def agree(self, value: float) -> float:
        """Rank 0's."""
        shared = torch.tensor(value, dtype=torch.float64)
        dist.broadcast(shared, 0, self._hosts)
        return float(shared)

    def gather(self, value: float) -> list[float]:
        values = [torch.zeros((), dtype=torch.float64) for _ in range(self.count)]
        dist.all_gather(values, torch.tensor(value, dtype=torch.float64), self._hosts)
        return list(map(float, values))

    def all_say(self, is_so: bool) -> bool:
        votes = torch.tensor(int(is_so))
        dist.all_reduce(votes, dist.ReduceOp.MIN, self._hosts)
        return bool(votes)


def own_rank() -> int:
    return int(os.environ["RANK"])


def join_ranks(device: Device, channel: Channel) -> Ranks:
    rank, count = own_rank(), int(os.environ["WORLD_SIZE"])
    channel.ranks.local_rank = rank
    backend = dist.Backend.default_device_backend_map[device.kind]
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # all the ranks are on this node
    channel.progress("meeting the other ranks")
    meeting = f"file://{os.path.join(tempfile.gettempdir(), 'ranks')}"
    dist.init_process_group(backend, meeting, rank=rank, world_size=count)
    return Ranks(rank, count, device, backend, dist.new_group(backend="gloo"))
