"""The shipped job and hook, under a real Slurm of one node on loopback."""

import shutil
from contextlib import ExitStack

import pytest

from benchmarks.rigs.running import PROJECT
from tests.support.slurm import slurm_cluster

pytestmark = [pytest.mark.root, pytest.mark.slow]
PATIENT = """extends = "quick"
[audit]
time_limit_s = 55
timeouts_s = { host = 30, gpus = 30, links = 30, storage = 40 }
"""


@pytest.fixture
def slurm(iopath, tmp_path_factory):
    """Starts it, and returns a function that runs one of its commands."""
    folder = tmp_path_factory.mktemp("slurm")  # a socket's path must be short
    with ExitStack() as stack:
        yield lambda more="": stack.enter_context(
            slurm_cluster(folder, iopath.as_a_program(), iopath.folder, more)
        )


def test_the_job_audits_each_node_and_ranks_them(slurm, tmp_path):
    (tmp_path / "huge.toml").write_text(f"{PATIENT}expect.at_least.cpus = 100000")
    script = PROJECT / "deploy/slurm/audit.sbatch"
    done = slurm()("sbatch", "--wait", "--parsable", script, "--profile", "huge.toml")
    folder = tmp_path / f"iopath-{done.stdout.strip()}"
    log = folder.with_suffix(".log").read_text()
    assert done.returncode == 1, log
    assert {path.name for path in folder.iterdir()} == {
        "gpu1.json",
        "gpu1.html",
        "hosts.txt",
        "fleet.html",
    }
    assert "FAIL gpu1 is not fit to deploy" in log
    assert "of 1 node in 1 group, 1 stands out" in log


def test_the_hook_drains_a_node_only_when_it_fails(slurm, iopath, tmp_path):
    hook = shutil.copy(PROJECT / "deploy/slurm/health-check.sh", tmp_path)
    (profile := tmp_path / "site.toml").write_text(PATIENT)
    (tmp_path / "health-check.conf").write_text(
        f"iopath={iopath.as_a_program()['IOPATH']}\n"
        f"options=(--profile {profile} --skip storage --out {tmp_path}/node.prom)"
    )
    run = slurm(f"Prolog={hook}")
    assert run("srun", "true").returncode == 0
    assert 'host="gpu1"' in (tmp_path / "node.prom").read_text()
    assert "drain" not in run("sinfo", "-ho", "%T").stdout

    profile.write_text(f"{PATIENT}expect.at_least.cpus = 100000")
    assert run("srun", "true").returncode != 0
    assert run("sinfo", "-ho", "%T").stdout.startswith("drain")
    assert run("sinfo", "-ho", "%E").stdout.startswith("iopath: FAIL gpu1 is not fit")
