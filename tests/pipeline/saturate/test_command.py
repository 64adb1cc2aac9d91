"""The whole command, with the real frameworks and real files."""

import subprocess
import sys

import pytest

from benchmarks.rigs.running import PROJECT, QUICK
from tests.support.images import snapshot, write_untidy_folder
from tests.support.marks import slow

FRAMEWORKS = ["torch", slow("tensorflow")]
SLOW_COLD_READS = """
import os, time
evict = os.posix_fadvise
os.posix_fadvise = lambda *arguments: (time.sleep(0.1), evict(*arguments))
"""


def saturate(iopath, *arguments):
    return iopath("saturate", "--profile", QUICK, "--json", *arguments)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_real_model_trains_on_an_untidy_folder_which_stays_unchanged(iopath, tmp_path, framework):
    data = write_untidy_folder(tmp_path / "data")
    before = snapshot(data)
    model = ["--model", "mobilenet-v3-small", "--device", "cpu", "--framework", framework]
    outcome = saturate(iopath, *model, "--data", data)

    feed = outcome.record["feed"]
    assert outcome.record["complete"], outcome.stderr
    assert (feed["consumer"], feed["cache"], feed["precision"]) == ("cpu", "warm", "float32")
    assert 0 < feed["ceiling_samples_per_s"] < 1000
    assert feed["first_epoch_samples_per_s"] > 0
    assert (feed["dataset"]["unreadable_count"], feed["dataset"]["ignored_count"]) == (2, 5)
    assert "class2/truncated.jpg" in outcome.finding("data.unreadable")["message"]
    assert [stage["samples_per_s"] is None for stage in feed["stages"]] == [False, False, True]
    assert snapshot(data) == before


@pytest.mark.parametrize("framework", ["tensorflow", slow("torch")])
@pytest.mark.alone
def test_a_set_delay_and_a_set_step_give_the_computed_starvation(iopath, images, framework):
    iopath.plant(SLOW_COLD_READS)
    job = ["--framework", framework, "--data", images, "--cache", "cold", "--batch-size", 2]
    outcome = saturate(iopath, *job, "--emulate", 40)

    feed = outcome.record["feed"]
    assert outcome.code == 1
    assert (feed["consumer"], feed["bottleneck"]) == ("emulated", "storage-latency")
    # Two workers that wait 0.1 s for each sample supply 20 of the 40 samples/s, less decoding.
    [delivered] = [trial for trial in feed["trials"] if trial["name"] == "delivered"]
    supply = 2 / (0.1 + delivered["evidence"]["job_cores"] / delivered["samples_per_s"])
    assert feed["starved_fraction"] == pytest.approx(1 - supply / 40, abs=0.07)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_small_looped_set_is_read_from_storage_every_time(iopath, framework):
    outcome = saturate(iopath, "--framework", framework, "--emulate", "H100")
    record, cold_reads = outcome.record, outcome.finding("feed.cold-reads")
    [delivered] = [trial for trial in record["feed"]["trials"] if trial["name"] == "delivered"]
    assert record["feed"]["dataset"]["generated"]
    assert "H100" in record["feed"]["demand_source"]
    assert record["status"] == "fail"
    if record["volume"]["medium"] != "local":
        assert cold_reads["status"] != "pass"
        pytest.skip("the temporary folder is not on a local disk")
    assert (record["feed"]["cache"], cold_reads["status"]) == ("cold", "pass")
    assert delivered["evidence"]["storage_read_fraction"] > 0.95


def test_a_fed_consumer_passes_and_the_generated_set_is_kept(iopath, tmp_path):
    profile = tmp_path / "with-fio.toml"
    profile.write_text(f'extends = "{QUICK}"\n[saturate]\nfio = true\nbatch_size = 2\n')
    arguments = ["saturate", "--emulate", 20, "--scratch", "scratch", "--profile", profile]
    first = iopath(*arguments)
    [kept] = (tmp_path / "scratch").iterdir()
    before = snapshot(kept)
    iopath.environment["PATH"] = "/nowhere"
    without_fio = iopath(*arguments, "--json")

    assert (first.code, without_fio.code) == (0, 0)
    assert first.stdout.startswith("FED")
    assert "sequential" in first.stdout
    assert "generating" in first.stderr
    assert "generating" not in without_fio.stderr
    assert snapshot(kept) == before
    assert without_fio.record["feed"]["bottleneck"] == "none"
    assert "fio is not installed" in without_fio.finding("storage.not-measured")["message"]


@pytest.mark.gpu
@pytest.mark.timeout(600)
def test_it_agrees_with_a_plain_training_loop():
    script = PROJECT / "benchmarks/saturate_accuracy.py"
    assert subprocess.run([sys.executable, script]).returncode == 0


@pytest.mark.gpu
def test_the_gpu_is_sampled_and_its_link_and_copy_are_measured(iopath, images):
    record = saturate(iopath, "--model", "resnet18", "--batch-size", 256, "--data", images).record
    trials = {trial["name"]: trial for trial in record["feed"]["trials"]}
    busy = [
        trials[name]["evidence"]["gpu_utilization_fraction"] for name in ("delivered", "ceiling")
    ]
    [link] = [link for link in record["links"] if link["kind"] == "gpu"]
    assert busy[0] < busy[1]
    assert 1e8 < record["feed"]["stages"][2]["bytes_per_s"] < link["path_bytes_per_s"]


@pytest.mark.gpu
def test_running_out_of_gpu_memory_is_explained(iopath, images):
    iopath.plant(
        "import os; os.environ['PYTORCH_CUDA_ALLOC_CONF'] = 'per_process_memory_fraction:0.005'"
    )
    outcome = saturate(iopath, "--batch-size", 64, "--data", images)
    outcome.assert_error(3, "the GPU ran out of memory", "--batch-size")
