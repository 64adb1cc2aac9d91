"""Finding the files, through the whole command. None of these gets as far as a framework."""

import shutil
import signal

import pytest
from PIL import Image

from benchmarks.rigs.images import snapshot
from benchmarks.rigs.running import QUICK, finish, wait_until
from iopath_bench.core.profiles import load_profile
from iopath_bench.pipeline.dataset import find_files
from iopath_bench.pipeline.experiment import Experiment
from iopath_bench.pipeline.plan import make_plan
from iopath_bench.system.run import recording
from tests.support.marks import slow

SATURATE = ["saturate", "--profile", QUICK, "--emulate", 100]


def test_a_folder_with_no_images_exits_2_with_no_record(iopath):
    outcome = iopath(*SATURATE, "--data", ".", "--json")
    outcome.assert_error(2, "holds no images")
    assert outcome.stdout == ""


def test_masks_beside_tiffs_give_no_verdict(iopath, tmp_path):
    for name, edge in (("images/0.tif", 1500), ("masks/0.png", 64)):
        (tmp_path / "data" / name).parent.mkdir(parents=True)
        Image.new("RGB", (edge, edge)).save(tmp_path / "data" / name)
    outcome = iopath(*SATURATE, "--data", "data", "--json")
    outcome.assert_error(3, "no verdict", "1 .tif file (6.8 MB)", "--workload")
    assert (outcome.record["status"], outcome.record["feed"]["trials"]) == ("unknown", [])


@pytest.mark.root
@pytest.mark.slow
def test_what_may_not_be_read_is_named(iopath, images, tmp_path):
    for name in ("open", "denied"):
        shutil.copytree(images / "class0", tmp_path / "data" / name)
    (tmp_path / "data/denied").chmod(0)
    iopath.wrapper = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    iopath(*SATURATE, "--data", "data").assert_error(3, "denied (Permission denied)")
    iopath(*SATURATE, "--data", "data/denied").assert_error(2, "denied", "Permission denied")
    for path in (tmp_path / "data/open").iterdir():
        path.chmod(0)
    iopath(*SATURATE, "--data", "data/open").assert_error(2, "none of the files can be read")


@pytest.mark.root
def test_a_full_scratch_disk_is_explained(iopath):
    iopath.mount_first("mkdir full", "mount -t tmpfs -o size=1M full full")
    iopath(*SATURATE, "--scratch", "full").assert_error(3, "free", "--scratch")


def test_the_generated_set_is_made_once_and_kept(tmp_path):
    profile = load_profile(
        QUICK, saturate={"scratch": f"{tmp_path}/scratch", "generated_images": 4}
    )
    with recording("saturate", profile.saturate, None) as run:
        plan, experiment = make_plan(profile.saturate, run.record.machine), Experiment(run, profile)
        first = find_files(plan, experiment)
        before = snapshot(tmp_path / "scratch")
        assert find_files(plan, experiment) == first
    assert (first.dataset.generated, first.dataset.file_count) == (True, 4)
    assert snapshot(tmp_path / "scratch") == before


@pytest.mark.parametrize("number", [signal.SIGKILL, slow(signal.SIGINT)])
def test_a_half_generated_set_is_never_kept(iopath, tmp_path, number):
    process = iopath.start("saturate", "--emulate", 100, "--scratch", "scratch")
    assert wait_until(lambda: list(tmp_path.glob("scratch/*/images/*/*.jpg")), 120)
    process.send_signal(number)
    finish(process)
    assert wait_until(lambda: not list((tmp_path / "scratch").iterdir()))
