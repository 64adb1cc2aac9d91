"""How to start several ranks with torchrun: on this node, or on each node of a launcher's job."""

import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass

from iopath_bench.process.children import OWN_MODULE

_LOOPBACK = "127.0.0.1"
_FIRST_SLURM_PORT, _SLURM_PORTS = 20_000, 10_000


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """This iopath's place among those that `srun` or `torchrun` started together."""

    node: int = 0
    node_count: int = 1
    host: str = _LOOPBACK
    port: int | None = None
    """This and the next are free for iopath's use."""
    place_on_host: int = 0


def find_cluster(environment: Mapping[str, str] = os.environ) -> Cluster:
    def number(name: str) -> int:
        return int(value) if (value := environment.get(name, "")).isdecimal() else 0

    if number("WORLD_SIZE") > 1 and "MASTER_ADDR" in environment:
        return Cluster(
            node=number("RANK"),
            node_count=number("WORLD_SIZE"),
            host=environment["MASTER_ADDR"],
            port=(number("MASTER_PORT") or 29_500) + 1,
            place_on_host=number("LOCAL_RANK"),
        )
    # Only srun sets the step's variables: a batch script's describe tasks that may never start.
    if number("SLURM_STEP_NUM_TASKS") > 1 and "SLURM_STEP_NODELIST" in environment:
        step = 16 * number("SLURM_JOB_ID") + 2 * number("SLURM_STEP_ID")
        return Cluster(
            node=number("SLURM_PROCID"),
            node_count=number("SLURM_STEP_NUM_TASKS"),
            host=_first_host(environment["SLURM_STEP_NODELIST"]),
            port=_FIRST_SLURM_PORT + step % _SLURM_PORTS,
            place_on_host=number("SLURM_LOCALID"),
        )
    return Cluster()


def _first_host(node_list: str) -> str:
    """`gpu01` from `gpu[01-04,07],cpu9`."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", node_list).partition(",")[0]


def torchrun(cluster: Cluster, ranks: int) -> tuple[list[str], tuple[str, int]]:
    """The start of the command, and the rendezvous address of its ranks."""
    own_port, ranks_port = (cluster.port, cluster.port + 1) if cluster.port else _free_ports()
    command = [
        *("env", "-u", "TORCHELASTIC_USE_AGENT_STORE"),  # an outer torchrun's, and not for this one
        *(*OWN_MODULE, "torch.distributed.run", "--no-python"),
        *(f"--nnodes={cluster.node_count}", f"--node-rank={cluster.node}"),
        *(f"--master-addr={cluster.host}", f"--master-port={own_port}"),
        f"--nproc-per-node={ranks}",
    ]
    return command, (cluster.host, ranks_port)


def _free_ports() -> tuple[int, int]:
    with socket.create_server((_LOOPBACK, 0)) as one, socket.create_server((_LOOPBACK, 0)) as other:
        return one.getsockname()[1], other.getsockname()[1]
