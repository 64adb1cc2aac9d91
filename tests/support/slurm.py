"""A real Slurm of one node, on loopback."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from benchmarks.rigs.running import wait_until
from benchmarks.rigs.servers import free_port, program, running

SETTINGS = """ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
{more}
NodeName=gpu1 NodeHostname={host} NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=gpu1 Default=YES
"""


@contextmanager
def slurm_cluster(folder, environment, cwd, more=""):
    """Yields a function that runs one of its commands. `folder` holds a socket, so is short."""
    munged, slurmctld, slurmd, _ = map(program, ("munged", "slurmctld", "slurmd", "sbatch"))
    environment = {**environment, "SLURM_CONF": str(folder / "slurm.conf")}

    def run(*command):
        options = {"cwd": cwd, "env": environment, "text": True, "timeout": 200}
        return subprocess.run(command, capture_output=True, **options)

    host, ports = socket.gethostname().partition(".")[0], (free_port(), free_port())
    text = SETTINGS.format(host=host, ports=ports, folder=folder, more=more)
    (folder / "slurm.conf").write_text(text)
    (folder / "munge.key").write_bytes(os.urandom(64))
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
    with ExitStack() as stack:
        stack.enter_context(running(munged, "-F", "-f", f"--socket={folder}/munge.socket", *files))
        wait_until((folder / "munge.socket").exists)
        stack.enter_context(running(slurmctld, "-D", env=environment))
        stack.enter_context(running(slurmd, "-D", "-N", "gpu1", env=environment))
        if not wait_until(lambda: run("sinfo", "-ho", "%T").stdout.startswith(("idle", "dr")), 90):
            pytest.skip("Slurm does not start here")
        yield run
