"""The real audit, with real faults planted under it."""

import json
import signal
import subprocess

import pytest

import iopath_bench
from benchmarks.rigs.faults import cpu_quota, io_cap, loop_disk, slow_mount
from benchmarks.rigs.running import PROJECT, finish, wait_for_progress
from iopath_bench.system import gpu

ONLY_STORAGE = [f"--skip={name}" for name in ("devices", "copy", "gpu-health", "feed", "host")]
without_a_gpu = pytest.mark.skipif(bool(gpu.cards()), reason="needs a machine with no GPU")


@without_a_gpu
def test_the_quick_profile_needs_no_framework_and_says_what_does_not_apply(iopath, tmp_path):
    iopath.plant("import sys; sys.modules.update(torch=None, tensorflow=None, pandas=None)")
    (tmp_path / "patient.toml").write_text(
        'extends = "quick"\n[audit]\ntime_limit_s = 200\n'
        "timeouts_s = { host = 60, gpus = 60, links = 60, storage = 60 }"
    )
    outcome = iopath("audit", "--profile", "patient.toml", "--json")
    outcomes = {check["name"]: check["outcome"] for check in outcome.record["checks"]}
    assert outcome.code == 0
    assert outcomes.items() >= {"gpu-health": "not-applicable", "feed": "off"}.items()
    assert outcomes.items() >= {"storage": "ran", "host": "ran"}.items()
    assert outcome.record["host"]["versions"]["fio"]
    assert outcome.finding("node.no-gpu")["advisory"]


@without_a_gpu
def test_a_node_with_no_gpu_is_not_called_fit(iopath, tmp_path):
    command = [PROJECT / "scripts/node-audit.sh", "--dir", tmp_path, "--skip=storage,host"]
    done = subprocess.run(command, env=iopath.as_a_program(), capture_output=True, text=True)
    assert done.returncode == 3
    assert "could not be judged: it has no GPU" in done.stdout


def test_the_feed_is_measured_on_the_audits_clock(audit):
    outcome = audit("--emulate", "50000", "--skip", "storage")
    feed = outcome.record["feed"]
    assert (outcome.checks["feed"]["outcome"], feed["starved_fraction"] > 0.5) == ("ran", True)
    assert 0 < feed["trials"][-1]["start_s"] < outcome.record["duration_s"]


@pytest.mark.slow
@pytest.mark.root
def test_a_disk_that_starves_the_gpu_fails(audit, iopath, tmp_path):
    with loop_disk(tmp_path) as disk, io_cap(disk, rbps=2_000_000) as iopath.wrapper:
        outcome = audit("--emulate", "60", "--skip", "storage", "--scratch", disk.path)
    assert outcome.record["feed"]["bottleneck"] == "storage-bandwidth"
    assert (outcome.code, outcome.failures) == (1, {"feed.starvation", "feed.cause"})


@pytest.mark.root
def test_a_slow_disk_is_measured_twice_and_fails_its_floor(audit, iopath, tmp_path):
    floor = "expect.at_least.read_bytes_per_s = 200e6"
    with loop_disk(tmp_path) as disk, io_cap(disk, rbps=20_000_000) as iopath.wrapper:
        outcome = audit("--scratch", disk.path, *ONLY_STORAGE, settings=floor)
    assert (outcome.code, outcome.failures) == (1, {"storage.below-floor"})
    assert outcome.finding("storage.cgroup-limit")["check"] == "storage"
    assert outcome.stderr.count("fio: sequential-read") == 2


@pytest.mark.slow
@pytest.mark.root
def test_a_disk_that_gives_errors_fails(audit, tmp_path):
    with slow_mount(tmp_path, read_error=True) as mount:
        outcome = audit("--scratch", mount.path, *ONLY_STORAGE)
    assert (outcome.code, outcome.failures) == (1, {"storage.failed"})


@pytest.mark.slow
@pytest.mark.root
def test_a_hung_mount_is_no_pass_and_the_other_checks_run(audit, tmp_path):
    with slow_mount(tmp_path, hang=True) as mount:
        outcome = audit("--scratch", mount.path, "--skip=feed", timeouts="timeouts_s.storage = 4")
    assert (outcome.code, outcome.checks["storage"]["outcome"]) == (3, "not-run")
    assert outcome.checks["host"]["outcome"] == "ran"


@pytest.mark.slow
@pytest.mark.root
def test_a_quota_and_a_small_dev_shm_warn(audit, iopath):
    with cpu_quota(0.9) as iopath.wrapper:
        iopath.mount_first("mount -t tmpfs -o size=64m shm /dev/shm")
        outcome = audit(*(f"--skip={name}" for name in ("storage", "feed", "copy")))
    for name in ("setup.cpu-quota", "setup.shared-memory"):
        assert outcome.finding(name)["status"] == "warn"


def test_a_missing_mount_is_not_made_and_is_no_pass(audit, tmp_path):
    outcome = audit("--scratch", "nvme", "--emulate", "100")
    assert [outcome.checks[name]["status"] for name in ("storage", "feed")] == ["unknown"] * 2
    assert (outcome.code, (tmp_path / "nvme").exists()) == (3, False)


def test_without_fio_the_storage_is_no_pass(audit, iopath):
    iopath.environment["PATH"] = "/nowhere"
    outcome = audit(*ONLY_STORAGE)
    assert outcome.code == 3
    assert "fio is not installed" in outcome.checks["storage"]["summary"]


def test_when_time_runs_out_the_rest_is_no_pass(iopath, tmp_path):
    (tmp_path / "hurried.toml").write_text("[audit]\ntime_limit_s = 0.5")
    outcome = iopath("audit", "--profile", "hurried.toml", "--json")
    assert outcome.code == 3
    assert {check["status"] for check in outcome.record["checks"]} == {"unknown"}


def test_an_interrupted_audit_keeps_what_it_had(iopath, tmp_path):
    (tmp_path / "small.toml").write_text("[storage]\nfile_bytes = 33_554_432")
    process = iopath.start("audit", "--profile=small.toml", "--out=node.json", "--out=node.html")
    wait_for_progress(process, "fio: sequential-read")
    process.send_signal(signal.SIGTERM)
    assert finish(process).code == 130
    record = json.loads((tmp_path / "node.json").read_text())
    assert (record["complete"], record["status"], bool(record["host"])) == (False, "unknown", True)
    assert "UNFINISHED" in (tmp_path / "node.html").read_text()


@pytest.mark.parametrize(
    ("options", "settings", "phrase"),
    [
        ({"skip": ["storge"]}, "", "did you mean storage?"),
        ({"emulate": "h1000"}, "", "did you mean h100?"),
        ({"baseline": "site.toml"}, "", "not JSON"),
        ({}, "expect.at_least.read_byte_per_s = 1", "did you mean read_bytes_per_s?"),
        ({}, 'checks.gpu_health = "off"', "did you mean gpu-health?"),
        ({}, 'expect.storage_link = "fast"', 'not a link such as "Gen4 x4"'),
    ],
)
def test_bad_input_is_refused_before_anything_runs(
    tmp_path, monkeypatch, options, settings, phrase
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.toml").write_text(f"[audit]\n{settings}")
    with pytest.raises(iopath_bench.InputError) as refusal:
        iopath_bench.audit(profile="site.toml", **options)
    assert phrase in f"{refusal.value.message} {refusal.value.hint}"


@pytest.mark.gpu
def test_a_real_gpu_is_checked(audit):
    outcome = audit("--skip", "storage")
    assert [outcome.checks[name]["outcome"] for name in ("copy", "gpu-health", "feed")] == [
        "ran"
    ] * 3
    assert outcome.record["gpu_driver"]["cards"][0]["temperature_c"] > 0
    assert any(sample["temperature_c"] for sample in outcome.record["timeline"]["gpu"])


def test_the_provisioning_script_prints_one_line_and_exits_with_the_verdict(iopath, tmp_path):
    def run(*arguments, **environment):
        command = [PROJECT / "scripts/node-audit.sh", "--dir", tmp_path / "a b", *arguments]
        environment = iopath.as_a_program() | {"IOPATH_HOST": "rack/7"} | environment
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        [line] = done.stdout.splitlines()
        return done.returncode, line.partition(" ")[0]

    (tmp_path / "huge.toml").write_text("[audit.expect.at_least]\ncpus = 100000")
    assert run("--skip=storage", "--skip=feed", "--profile", tmp_path / "huge.toml") == (1, "FAIL")
    assert {path.name for path in (tmp_path / "a b").iterdir()} == {"rack_7.json", "rack_7.html"}
    assert run("--profile", "quack") == (2, "UNKNOWN")
    assert not (tmp_path / "a b/rack_7.json").exists()
    assert run(IOPATH="false") == (3, "UNKNOWN")
