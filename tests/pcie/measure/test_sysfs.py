import shutil

import pytest

from benchmarks.rigs.pci import Part, link_of, port, switch, verdicts, write_sysfs
from benchmarks.rigs.trees import link_to, write_tree
from iopath_bench import InputError, check_links


@pytest.fixture
def gpu():
    return Part("gpu", (4, 16), (4, 8))


@pytest.fixture
def sys(gpu, tmp_path):
    return write_sysfs([port((4, 16), gpu)], tmp_path / "sys")


def folder_of(sys, part):
    return (sys / "bus/pci/devices" / part.address).resolve()


@pytest.mark.parametrize(
    ("files", "verdict"),
    [
        ({"current_link_speed": "16 GT/s"}, "degraded"),
        ({"current_link_width": "8\n" + "\0" * 4000}, "degraded"),
        ({"current_link_speed": "Unknown speed"}, "unknown"),
        ({"current_link_width": ""}, "unknown"),
        ({"current_link_width": 63}, "unknown"),
        ({"current_link_width": 0, "power/runtime_status": "suspended"}, "unknown"),
        ({"current_link_width": 0, "max_link_width": 255}, "no-link"),
    ],
)
def test_the_forms_that_kernels_and_tar_give(sys, gpu, files, verdict):
    for name, content in files.items():
        path = write_tree(folder_of(sys, gpu), {name: ""}) / name
        path.write_text(str(content))
    assert link_of(check_links(sysfs=sys), gpu).verdict == verdict


def test_a_virtual_function_has_no_link_whatever_it_reports(sys, gpu):
    link_to("..", folder_of(sys, gpu) / "physfn")
    assert link_of(check_links(sysfs=sys), gpu).verdict == "no-link"


@pytest.mark.parametrize("copied", ["absolute links", "followed links", "no links"])
def test_a_copy_is_read_however_its_links_were_copied(sys, gpu, copied):
    for entry in list((sys / "bus/pci/devices").iterdir()):
        target = entry.resolve()
        entry.unlink()
        if copied == "absolute links":
            entry.symlink_to(f"/sys/{target.relative_to(sys)}")
        elif copied == "followed links":
            shutil.copytree(target, entry)
    assert verdicts(check_links(sysfs=sys.parent)) == {gpu.address: "degraded"}


def test_a_switch_with_no_root_port_above_it_is_still_a_switch(tmp_path):
    gpu = Part("gpu", (4, 16), (1, 16))
    sys = write_sysfs([switch((4, 16), port((4, 16), gpu), current=(4, 16))], tmp_path)
    assert link_of(check_links(sysfs=sys), gpu).verdict == "idle"


def test_the_remedy_names_the_slot(sys, gpu):
    write_tree(sys, {"bus/pci/slots/7/address": gpu.address.removesuffix(".0")})
    assert any("(slot 7)" in (one.fix or "") for one in check_links(sysfs=sys).findings)


def test_a_folder_that_is_no_copy_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no PCI tree"):
        check_links(sysfs=tmp_path)
