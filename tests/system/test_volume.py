import tarfile

import pytest

from benchmarks.rigs.pci import Part, port, switch, write_sysfs
from benchmarks.rigs.running import shared_data
from benchmarks.rigs.trees import link_to, write_tree
from iopath_bench.pcie.judge.capacity import link_capacity
from iopath_bench.pcie.judge.topology import Topology
from iopath_bench.pcie.judge.verdicts import judge_links
from iopath_bench.pcie.measure.sysfs import Sysfs
from iopath_bench.system.volume import read_volume

GEN3_X4 = 3_938_461_538


@pytest.fixture
def machine(tmp_path):
    class Machine:
        sys = tmp_path / "sys"

        def block(self, place, number, **files):
            folder = write_tree(self.sys / "devices" / place, {"dev": number, **files})
            link_to(folder, self.sys / "dev/block" / number)
            return folder

        def pci(self, part):
            folder = (self.sys / "bus/pci/devices" / part.address).resolve()
            return folder.relative_to(self.sys / "devices")

        def volume(self, *mounts, path="/data/train", cgroup="0::/"):
            lines = [f"1 1 {number} / {point} rw - {rest}" for number, point, rest in mounts]
            proc = write_tree(tmp_path / "proc", {"mountinfo": "\n".join(lines), "cgroup": cgroup})
            return read_volume(path, sysfs=self.sys, proc=proc)

        def capacity(self, volume):
            return link_capacity(volume, Topology(Sysfs(self.sys).devices()))

    return Machine()


def test_a_saved_guests_lvm_over_raid_resolves_to_three_drives_and_their_links(tmp_path):
    folder = shared_data("pcie")
    with tarfile.open(folder / "qemu-planted-sysfs.tar.gz") as archive:
        archive.extractall(tmp_path, filter="tar")
    write_tree(tmp_path, {"mountinfo": (folder / "qemu-planted-mountinfo.txt").read_text()})
    volume = read_volume("/run/data/train", sysfs=tmp_path / "sys", proc=tmp_path)
    links = {one.address: one for one in judge_links(Topology(Sysfs(tmp_path / "sys").devices()))}
    assert [layer.kind for layer in volume.walk()] == ["lvm", "raid", "drive", "drive", "drive"]
    assert {one.pci_address: str(links[one.pci_address].current) for one in volume.drives} == {
        "0000:41:00.0": "Gen1 x1",
        "0000:44:00.0": "Gen1 x1",
        "0000:45:00.0": "Gen1 x1",
    }


@pytest.mark.parametrize(("uplink_width", "lanes"), [(16, 12), (4, 8)])
def test_an_array_has_the_sum_of_its_links_with_a_shared_one_counted_once(
    machine, uplink_width, lanes
):
    drives = [Part("nvme", (3, 4)) for _ in range(3)]
    shared = switch((3, uplink_width), *(port((3, 4), drive) for drive in drives[:2]))
    write_sysfs([port((3, 16), shared), port((3, 4), drives[2])], machine.sys)
    array = machine.block("virtual/block/md0", "9:0", **{"md/level": "raid0"})
    for index, drive in enumerate(drives):
        place = f"{machine.pci(drive)}/nvme/nvme{index}/nvme{index}n1"
        machine.block(place, f"259:{index}")
        part = machine.block(f"{place}/nvme{index}n1p1", f"259:1{index}", partition=1)
        link_to(part, array / "slaves" / part.name)
    volume = machine.volume(("9:0", "/data", "xfs /dev/md0 rw"))
    assert machine.capacity(volume) == pytest.approx(GEN3_X4 * lanes / 4)


def test_a_sata_drive_has_its_ports_speed_and_its_controllers_link(machine):
    controller = Part("nvme", (3, 4))
    write_sysfs([port((3, 4), controller)], machine.sys)
    ata = f"{machine.pci(controller)}/ata1"
    write_tree(machine.sys / "devices" / ata, {"link1/ata_link/link1/sata_spd": "3.0 Gbps"})
    machine.block(f"{ata}/host0/target0:0:0/0:0:0:0/block/sda", "8:0")
    volume = machine.volume(("8:0", "/data", "ext4 /dev/sda rw"))
    assert (volume.drives[0].pci_address, machine.capacity(volume)) == (controller.address, 300e6)


def test_native_nvme_multipath_leads_to_its_controller(machine):
    drive = Part("nvme", (3, 4))
    write_sysfs([port((3, 4), drive)], machine.sys)
    controller = write_tree(
        machine.sys / "devices" / machine.pci(drive) / "nvme/nvme0", {"model": "M"}
    )
    head = machine.block("virtual/nvme-subsystem/nvme-subsys0/nvme0n1", "259:0")
    link_to(controller, head.parent / "nvme0")
    assert machine.capacity(machine.volume(("259:0", "/", "ext4 x rw"))) == pytest.approx(GEN3_X4)


def test_an_overlay_on_a_loop_device_in_memory_is_memory(machine):
    machine.block("virtual/block/loop0", "7:0", **{"loop/backing_file": "/ram/disk.img"})
    volume = machine.volume(
        ("0:1", "/ram", "tmpfs none rw"),
        ("7:0", "/upper", "ext4 /dev/loop0 rw"),
        ("0:2", "/data", "overlay overlay rw,upperdir=/upper/a"),
    )
    assert [layer.kind for layer in volume.walk()] == ["overlay", "loop", "memory"]
    assert volume.medium == "memory"


@pytest.mark.parametrize(
    ("mount", "medium"),
    [
        ("nfs4 server:/export rw,nconnect=8", "network"),
        ("lustre 10.0.0.1@o2ib:/fs rw", "network"),
        ("cifs //server/share rw,password=hunter2", "network"),
        ("fuse.davfs https://me:hunter2@server/ rw", "fuse"),
    ],
)
def test_a_remote_file_system_is_named_without_its_secrets(machine, mount, medium):
    write_tree(machine.sys, {"class/bdi/0:9/read_ahead_kb": 128})
    volume = machine.volume(("0:9", "/data", mount))
    assert (volume.medium, volume.read_ahead_bytes) == (medium, 131_072)
    assert "hunter2" not in repr(volume)


def test_the_tightest_inherited_io_limit_is_found(machine, tmp_path):
    machine.block("virtual/block/vda", "254:0")
    tree = write_tree(
        tmp_path / "cgroup",
        {"a/io.max": "254:0 rbps=1000 wbps=max riops=max", "a/b/io.max": "254:0 rbps=5000 riops=7"},
    )
    mounts = ("254:0", "/", "ext4 x rw"), ("0:5", tree, "cgroup2 none rw")
    [limit] = machine.volume(*mounts, cgroup="0::/a/b").io_limits
    assert (limit.read_bytes_per_s, limit.read_iops, limit.write_bytes_per_s) == (1000, 7, None)
