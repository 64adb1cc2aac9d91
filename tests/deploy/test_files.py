"""What can be checked of the shipped files without a cluster."""

import fcntl
import re
import shutil
import subprocess

import pytest
import yaml

from benchmarks.rigs.running import PROJECT
from benchmarks.rigs.servers import program
from iopath_bench import save_record
from tests.support.in_process import options_of, parsed
from tests.support.nodes import judged, measured


def test_every_shell_script_is_clean():
    paths = [
        path for folder in ("scripts", "deploy", ".ci") for path in (PROJECT / folder).rglob("*")
    ]
    scripts = [path for path in paths if path.is_file() and b"bash" in path.read_bytes()[:30]]
    assert PROJECT / "scripts/node-audit.sh" in scripts
    done = subprocess.run([program("shellcheck"), "-x", *scripts], cwd=PROJECT, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


@pytest.mark.parametrize("name", ["job.yaml", "daemonset.yaml"])
def test_a_manifest_gives_real_options_and_mounts_what_they_name(name):
    pod = yaml.safe_load((PROJECT / "deploy/kubernetes" / name).read_text())["spec"]["template"]
    [container] = pod["spec"]["containers"]
    audit, (_, given) = options_of(container["args"]).profile.audit, parsed(container["args"])
    assert audit.checks.storage == "required"
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    assert {audit.scratch, *(path.rpartition("/")[0] for path in given["out"])} < mounts.keys()
    assert set(mounts.values()) == {volume["name"] for volume in pod["spec"]["volumes"]}


def test_both_manifests_reach_the_gpus_through_the_same_runtime():
    """NVIDIA/k8s-device-plugin, pull 1304: a pod must name the runtime where it is no default."""
    manifests = [yaml.safe_load(p.read_text()) for p in (PROJECT / "deploy/kubernetes").iterdir()]
    assert [one["spec"]["template"]["spec"].get("runtimeClassName") for one in manifests] == [
        "nvidia"
    ] * 2


def test_the_image_finds_a_driver_where_gke_mounts_it():
    """GoogleCloudPlatform/container-engine-accelerators, cmd/nvidia_gpu/device-plugin.yaml."""
    text = (PROJECT / "deploy/Dockerfile").read_text()
    [folders] = re.findall(r"^ENV LD_LIBRARY_PATH=(\S+)$", text, re.M)
    assert "/usr/local/nvidia/lib64" in folders.split(":")


@pytest.mark.parametrize(
    ("hosts", "records", "code", "phrase"),
    [
        ("n0 n1", 2, 0, "none stands out"),
        ("n0 n1 n2", 2, 3, "n2: it was expected, and left no record"),
        ("n0 n1", 0, 3, "no node left a record"),
    ],
)
def test_the_slurm_job_expects_a_record_of_each_node(
    iopath, tmp_path, hosts, records, code, phrase
):
    """One machine cannot be several nodes, so their records are laid out in srun's place."""
    (folder := tmp_path / "iopath-7").mkdir()
    for number in range(records):
        save_record(judged(measured(f"n{number}")), folder / f"n{number}.json")
    slurm = 'srun() { :; }; scontrol() { printf "%s\\n" $3; }; source "$0"'
    done = subprocess.run(
        ["bash", "-c", slurm, PROJECT / "deploy/slurm/audit.sbatch"],
        env=iopath.as_a_program() | {"SLURM_JOB_ID": "7", "SLURM_JOB_NODELIST": hosts},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, phrase in done.stdout) == (code, True), done.stdout + done.stderr


def test_a_second_health_check_leaves_it_to_the_first(tmp_path):
    hook = shutil.copy(PROJECT / "deploy/slurm/health-check.sh", tmp_path)
    (tmp_path / "health-check.conf").write_text("iopath=audit; audit() { echo PASS; }")
    with open(hook) as first:
        fcntl.flock(first, fcntl.LOCK_EX)
        second = subprocess.run([hook], capture_output=True)
    assert (second.returncode, second.stdout) == (0, b"")
    assert subprocess.run([hook], capture_output=True).stdout == b"PASS\n"


def test_the_image_copies_files_that_exist():
    copies = re.findall(r"^COPY (.+) \S+$", (PROJECT / "deploy/Dockerfile").read_text(), re.M)
    names = " ".join(copies).split()
    assert "profiles" in names
    assert all((PROJECT / name).exists() for name in names)
