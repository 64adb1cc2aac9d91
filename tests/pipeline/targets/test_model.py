"""One real run for each path of a catalog model. Rates are left to the benchmarks."""

import json
import socket
from pathlib import Path

import pytest

from benchmarks.rigs.images import snapshot, write_untidy_folder
from benchmarks.rigs.running import QUICK, Iopath

BRIEF = Path(__file__).with_name("brief.toml")
SATURATE = ["saturate", "--profile", BRIEF, "--json"]
# The default from Python 3.14: docs.python.org/3/whatsnew/3.14.html#multiprocessing
FORKSERVER = """
import multiprocessing.context as context
context._default_context._default_context = context._concrete_contexts["forkserver"]
"""


def trial_of(record, name):
    return next(trial for trial in record["feed"]["trials"] if trial["name"] == name)


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["torch", "tensorflow"])
def test_a_real_model_trains_on_an_untidy_folder_which_stays_unchanged(iopath, tmp_path, framework):
    data = write_untidy_folder(tmp_path / "data")
    before = snapshot(data)
    model = ["--model", "mobilenet-v3-small@64", "--device", "cpu", "--framework", framework]
    outcome = iopath(*SATURATE, *model, "--data", data, "--batch-size", 8)

    feed = outcome.record["feed"]
    assert outcome.record["complete"], outcome.stderr
    assert (feed["consumer"], feed["cache"], feed["precision"]) == ("cpu", "warm", "float32")
    assert trial_of(outcome.record, "first-epoch")["samples_per_s"] > 0
    assert feed["ceiling_samples_per_s"] == trial_of(outcome.record, "ceiling")["samples_per_s"]
    assert (feed["dataset"]["unreadable_count"], feed["dataset"]["ignored_count"]) == (2, 5)
    assert "class2/truncated.jpg" in outcome.finding("data.unreadable")["message"]
    assert [stage["samples_per_s"] is None for stage in feed["stages"]] == [False, False, True]
    assert snapshot(data) == before


@pytest.fixture(scope="module")
def starved(tmp_path_factory):
    """The generated set, with fio and --verify, under forkserver, and with a broken library."""
    folder = tmp_path_factory.mktemp("starved")
    iopath = Iopath(folder, {})
    iopath.plant(FORKSERVER)
    (folder / "planted/webdataset.py").write_text('raise ImportError("numpy failed")')
    (folder / "fio.toml").write_text(f'extends = "{BRIEF}"\nsaturate.fio = true')
    flags = "--emulate", 10**6, "--scratch", "scratch", "--verify", "--json"
    return iopath("saturate", "--profile", "fio.toml", *flags)


def test_a_starved_consumer_fails_and_its_best_fix_is_tried(starved):
    record = starved.record
    assert (starved.code, record["complete"], record["feed"]["consumer"]) == (
        1,
        True,
        "emulated",
    ), starved.stderr
    [tried] = [fix for fix in record["feed"]["fixes"] if fix["measured_samples_per_s"]]
    assert tried["measured_samples_per_s"] == trial_of(record, "fix")["samples_per_s"]


def test_a_loader_that_does_not_import_costs_only_its_own_prediction(starved):
    assert "numpy failed" in starved.finding("feed.not-measured")["message"]
    assert set(starved.record["feed"]["sample_cpu_s"]) == {"stock", "uint8", "fast", "memmap"}


def test_a_small_looped_set_is_read_from_storage_every_time(starved):
    if starved.record["volume"]["medium"] != "local":
        pytest.skip("the temporary folder is not on a local disk")
    feed = starved.record["feed"]
    assert (feed["cache"], feed["cold_reads"]) == ("cold", "from-storage")


def test_fio_tests_the_disk_and_only_the_generated_set_is_left(starved):
    assert [one["name"] for one in starved.record["storage"]] == ["sequential-read", "random-read"]
    generated = Path(starved.record["feed"]["dataset"]["path"])
    assert list(generated.parent.iterdir()) == [generated]


@pytest.mark.slow
def test_nodes_under_torchrun_measure_tokens_together(iopath, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    each = 'RANK=$n "$@" --scratch scratch$n --out node$n.json'
    iopath.wrapper = ["sh", "-c", f"for n in 0 1; do {each} & done; wait", "sh"]
    iopath.environment |= {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    outcome = iopath(*SATURATE, "--model", "bert-base", "--emulate", 100, "--gpus", 1)
    one, other = (json.loads((tmp_path / f"node{n}.json").read_text()) for n in (0, 1))
    feed, rates = one["feed"], trial_of(one, "delivered")["rank_samples_per_s"]
    assert (one["complete"], feed["node_count"], feed["rank_count"]) == (True, 2, 2), outcome.stderr
    assert feed["delivered_samples_per_s"] == other["feed"]["delivered_samples_per_s"] == sum(rates)
    assert feed["dataset"]["fixed_sample_bytes"] == 1024


@pytest.mark.slow
def test_a_gpu_that_the_framework_cannot_use_is_an_error(iopath, images):
    iopath.environment["CUDA_VISIBLE_DEVICES"] = ""
    iopath.plant(
        "import pynvml\n"
        "pynvml.nvmlInit = lambda: None\n"
        "pynvml.nvmlDeviceGetCount = lambda: 1\n"
        "pynvml.nvmlDeviceGetHandleByIndex = lambda index: pynvml.c_nvmlDevice_t()\n"
    )
    iopath(*SATURATE, "--data", images).assert_error(3, "cannot use it", "--device cpu")


@pytest.mark.gpu
def test_the_gpu_is_sampled_and_its_link_and_copy_are_measured(iopath, images):
    job = ["--model", "resnet18", "--batch-size", 256, "--data", images]
    record = iopath("saturate", "--profile", QUICK, "--json", *job).record
    fed, ceiling = (
        trial_of(record, name)["evidence"]["gpu_utilization_fraction"]
        for name in ("delivered", "ceiling")
    )
    [link] = [link for link in record["links"] if link["kind"] == "gpu"]
    assert fed < ceiling
    assert 1e8 < record["feed"]["stages"][2]["bytes_per_s"] < link["path_bytes_per_s"]


@pytest.mark.gpu
def test_running_out_of_gpu_memory_is_explained(iopath, images):
    iopath.environment["PYTORCH_CUDA_ALLOC_CONF"] = "per_process_memory_fraction:0.005"
    outcome = iopath(*SATURATE, "--batch-size", 64, "--data", images)
    outcome.assert_error(3, "the GPU ran out of memory", "--batch-size")


@pytest.mark.gpu
def test_the_gpu_loader_is_measured_on_an_untidy_folder(iopath, tmp_path):
    folder = write_untidy_folder(tmp_path / "data")
    job = ["--model", "resnet18", "--loader", "gpu", "--data", folder, "--workers", 2]
    feed = iopath(*SATURATE, *job, "--batch-size", 32).record["feed"]
    assert feed["delivered_samples_per_s"] > 0
    assert feed["dataset"]["unreadable_count"] == 2
    assert feed["stages"][2] == {"name": "copy", "samples_per_s": None, "bytes_per_s": None}
