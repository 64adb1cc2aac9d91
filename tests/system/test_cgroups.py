import subprocess

import pytest

from benchmarks.rigs import faults
from benchmarks.rigs.trees import write_tree
from iopath_bench.system.cgroups import Cgroups
from iopath_bench.system.mounts import read_mounts


def test_v2_takes_the_tightest_limit_of_all_ancestors(tmp_path):
    files = {
        "proc/cgroup": "0::/pod/job",
        "proc/mountinfo": f"27 24 0:24 / {tmp_path}/cg rw - cgroup2 none rw",
        "cg/pod/cpu.max": "250000 100000",
        "cg/pod/cpu.stat": "throttled_usec 1500000",
        "cg/pod/memory.max": "max",
        "cg/pod/job/cpu.max": "max 100000",
        "cg/pod/job/memory.max": "1000",
    }
    cgroups = Cgroups(write_tree(tmp_path, files) / "proc")
    assert (cgroups.cpu_quota_cores(), cgroups.throttled_s()) == (2.5, 1.5)
    assert cgroups.memory_limit_bytes() == 1000


def test_a_hybrid_container_reads_v1_from_the_root_of_its_mount(tmp_path):
    files = {
        "proc/cgroup": "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/",
        "proc/mountinfo": f"1 1 0:1 /docker/a {tmp_path}/cpu rw - cgroup none rw,cpu,cpuacct\n"
        f"2 1 0:2 /docker/a {tmp_path}/memory rw - cgroup none rw,memory\n"
        f"3 1 0:3 / {tmp_path}/unified rw - cgroup2 none rw",
        "cpu/cpu.cfs_quota_us": "50000",
        "cpu/cpu.cfs_period_us": "100000",
        "memory/memory.limit_in_bytes": "9223372036854771712",
    }
    cgroups = Cgroups(write_tree(tmp_path, files) / "proc")
    assert (cgroups.cpu_quota_cores(), cgroups.memory_limit_bytes()) == (0.5, None)


@pytest.mark.parametrize(("is_readable", "quota"), [(True, 0.5), (False, None)])
def test_a_process_in_another_container_does_not_get_our_limits(tmp_path, is_readable, quota):
    """By cgroup_namespaces(7), its path is given from the reader's root, and climbs with "../"."""
    files = {
        "proc/self/cgroup": "0::/",
        "proc/self/mountinfo": f"27 24 0:24 / {tmp_path}/cg rw - cgroup2 none rw",
        "cg/cpu.max": "10000 100000",
        "proc/7/cgroup": "0::/../job",
        "proc/7/mountinfo": "27 24 0:24 /../job /sys/fs/cgroup rw - cgroup2 none rw",
        **({"proc/7/root/sys/fs/cgroup/cpu.max": "50000 100000"} if is_readable else {}),
    }
    cgroups = Cgroups(write_tree(tmp_path, files) / "proc/self", pid=7)
    assert (cgroups.cpu_quota_cores(), cgroups.are_hidden()) == (quota, not is_readable)


@pytest.mark.root
def test_a_real_job_in_another_cgroup_namespace_gets_its_own_quota(iopath):
    own = Cgroups().folders("cpu")
    if not own or subprocess.run(["unshare", "-Cm", "true"], capture_output=True).returncode:
        pytest.skip("cgroup namespaces are not allowed here")
    [mount] = [one for one in read_mounts() if one.point == str(own[-1])]
    names = ",".join(set(mount.options) & {"cpu", "cpuacct"}) or "rw"
    remount = (
        f"umount -l {mount.point} && mount -t {mount.filesystem} -o {names} none {mount.point}"
    )
    container = ["unshare", "-Cm", "sh", "-c", f'{remount} && exec "$@"', "sh"]
    with faults.cpu_quota(0.5) as in_jobs, faults.cpu_quota(1.5) as in_ours:
        command = [*in_jobs, *container, "sh", "-c", "echo; exec cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            job.stdout.readline()
            iopath.wrapper = [*in_ours, *container]
            record = iopath("watch", "--pid", job.pid, "--duration", "0.3", "--json").record
    assert (record["machine"]["cpu_quota_cores"], record["feed"]["blind_spots"]) == (0.5, [])
