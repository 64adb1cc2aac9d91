"""Each fault gives a short error that names the cause and the remedy, and leaves nothing behind."""

import json
import signal

import pytest

from benchmarks.rigs.running import QUICK, finish, wait_for_progress, wait_until
from tests.support.marks import slow

SATURATE = ["saturate", "--profile", QUICK, "--emulate", 100]
IN_WORKER = """
import os, signal, sys, time
if "iopath_bench.process" in sys.orig_argv:
    os.memfd_create = lambda name: {fault}
"""


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        (["--model", "resnet5O"], ["unknown model", "did you mean resnet50?"]),
        (["--emulate", "h1000"], ["unknown accelerator", "did you mean h100?"]),
        (["--emulate", "nan"], ["no rate"]),
        (["--emulate", "-5"], ["no rate"]),
        (["--model", "resnet18", "--emulate", "v100"], ["no figure", "samples/s"]),
        (["--loader", "stok"], ["did you mean stock?"]),
        (["--model", "bert-base", "--framework", "tensorflow"], ["no tensorflow version"]),
        (["--framework", "jax"], ["jax", "framework"]),
        (["--data", "missing"], ["missing", "No such file"]),
        (["--data", QUICK], ["Not a directory"]),
        (["--data", "."], ["holds no images"]),
        (["--out", "run.txt"], ["run.txt", ".json"]),
        (["--out", "missing/run.json"], ["does not exist"]),
    ],
)
def test_bad_input_exits_2(iopath, arguments, phrases):
    outcome = iopath(*SATURATE, *arguments, "--json")
    outcome.assert_error(2, *phrases)
    assert outcome.stdout == ""


@pytest.mark.parametrize("framework", ["torch", slow("tensorflow")])
def test_a_folder_of_nothing_but_bad_images_exits_2(iopath, tmp_path, framework):
    (tmp_path / "page.jpg").write_text("<html>404</html>")
    outcome = iopath(*SATURATE, "--data", ".", "--framework", framework)
    outcome.assert_error(2, "none of the images can be decoded")


@pytest.mark.root
def test_an_unreadable_folder_exits_2(iopath, tmp_path):
    (tmp_path / "closed").mkdir(0)
    iopath.wrapper = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    iopath(*SATURATE, "--data", "closed").assert_error(2, "closed", "Permission denied")


def test_a_missing_extra_gives_the_install_line(iopath):
    iopath.plant("import sys; sys.modules['tensorflow'] = None")
    iopath(*SATURATE, "--framework", "tensorflow").assert_error(3, 'pip install ".[tensorflow]"')


def test_a_gpu_that_the_framework_cannot_use_is_an_error(iopath, images):
    iopath.environment["CUDA_VISIBLE_DEVICES"] = ""
    iopath.plant(
        "import pynvml\n"
        "pynvml.nvmlInit = lambda: None\n"
        "pynvml.nvmlDeviceGetCount = lambda: 1\n"
        "pynvml.nvmlDeviceGetHandleByIndex = lambda index: pynvml.c_nvmlDevice_t()\n"
    )
    outcome = iopath("saturate", "--profile", QUICK, "--data", images)
    outcome.assert_error(3, "has a GPU", "cannot use it", "--device cpu")


@pytest.mark.root
def test_a_full_scratch_disk_is_explained(iopath):
    iopath.mount_first("mkdir full", "mount -t tmpfs -o size=1M full full")
    iopath(*SATURATE, "--scratch", "full").assert_error(3, "free", "--scratch")


@pytest.mark.root
@pytest.mark.parametrize("size", ["1M", "11M"])
def test_a_tiny_dev_shm_is_explained_before_or_when_it_fills(iopath, images, size):
    iopath.mount_first(f"mount -t tmpfs -o size={size} shm /dev/shm")
    iopath(*SATURATE, "--data", images, "--workers", 4).assert_error(3, "/dev/shm", "--shm-size")


@pytest.mark.parametrize(
    ("fault", "phrases"),
    [
        slow("os.kill(os.getpid(), signal.SIGSEGV)", ["SIGSEGV", "reading files into memory"]),
        ("os.kill(os.getpid(), signal.SIGKILL)", ["SIGKILL", "out of memory"]),
        ("bytearray(2**60)", ["ran out of memory", "--batch-size"]),
    ],
)
def test_a_worker_that_dies_is_explained_and_the_record_kept(iopath, images, fault, phrases):
    iopath.plant(IN_WORKER.format(fault=fault))
    outcome = iopath(*SATURATE, "--data", images, "--json")
    outcome.assert_error(3, *phrases)
    record = outcome.record
    assert (record["status"], record["complete"]) == ("unknown", False)
    assert record["feed"]["stages"][0]["samples_per_s"] > 0
    assert record["feed"]["starved_fraction"] is None


def test_a_worker_that_hangs_is_ended(iopath, images, tmp_path):
    (tmp_path / "impatient.toml").write_text(f'extends = "{QUICK}"\nsaturate.stall_timeout_s = 3')
    iopath.plant("import os, time; os.posix_fadvise = lambda *_: time.sleep(1000)")
    arguments = ["--profile", "impatient.toml", "--data", images, "--cache", "cold"]
    iopath(*SATURATE, *arguments).assert_error(3, "no progress for 3 s", "timing reads")


@pytest.mark.parametrize("number", [signal.SIGINT, slow(signal.SIGTERM)])
def test_an_interrupted_run_saves_what_it_measured(iopath, images, tmp_path, number):
    process = iopath.start(*SATURATE, "--data", images, "--out", "run.json")
    wait_for_progress(process, "timing the first epoch")
    process.send_signal(number)
    outcome = finish(process)

    record = json.loads((tmp_path / "run.json").read_text())
    assert outcome.code == 130
    assert outcome.stdout.startswith("UNFINISHED")
    assert (record["status"], record["complete"]) == ("unknown", False)
    assert record["feed"]["ceiling_samples_per_s"] == pytest.approx(100, rel=0.1)
    assert record["feed"]["delivered_samples_per_s"] is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_half_generated_set_is_never_kept(iopath, tmp_path, number):
    process = iopath.start("saturate", "--emulate", 100, "--scratch", "scratch")
    assert wait_until(lambda: list(tmp_path.glob("scratch/*/images/*/*.jpg")))
    process.send_signal(number)
    finish(process)
    assert wait_until(lambda: not list((tmp_path / "scratch").iterdir()))
