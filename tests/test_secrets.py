"""One marker is planted wherever a secret can be, and every output is searched for it."""

import json
import shlex
import subprocess

import pytest

from benchmarks.rigs.running import QUICK
from benchmarks.rigs.servers import chat_server, program
from benchmarks.rigs.trees import write_tree
from iopath_bench.report.formats import extensions
from iopath_bench.system.volume import read_volume

MARKER = "Zq7wXv9K"
SAMPLING = {"temperature": 0.5, "extra": {"api_key": f"{MARKER}p", "pins": [f'"{MARKER}/q']}}
PROFILE = f"""
extends = "{QUICK}"
[bench.llm]
base_url = "http://127.0.0.1:1/{MARKER}/v1"
sampling = {{ signature = "{MARKER}" }}
"""
FAILING_MODEL = """
import os, torch

class Fetching(torch.nn.Linear):
    def forward(self, _):
        key = os.environ["AWS_SECRET_ACCESS_KEY"]
        raise OSError(f"{key} was refused at https://me:{key}@store/f?sig={key[1:]}")

def build():
    return Fetching(1, 1), lambda size: (torch.ones(size, 1), torch.zeros(size))
"""


@pytest.fixture(scope="module")
def server():
    with chat_server() as address:
        yield address.removesuffix("/v1")


@pytest.fixture
def shown(cli, tmp_path):
    """Runs a command, and gives its exit code and all that it printed or wrote, by name."""

    def run(*arguments, job=(), runner=cli):
        before = set(tmp_path.rglob("*"))
        outputs = [f"--out=out.{extension.lstrip('.')}" for extension in extensions()]
        outcome = runner(*arguments, *outputs, *job)
        written = (path for path in set(tmp_path.rglob("*")) - before if path.is_file())
        texts = {path.name: path.read_bytes().decode(errors="replace") for path in written}
        texts["terminal"] = outcome.stdout + outcome.stderr
        for name, text in texts.items():
            searched = text.replace(f'"hf_token": "{MARKER}"', "") if "_summary" in name else text
            assert MARKER[1:] not in "".join(searched.split()) + name, name
        return outcome.code, texts

    return run


@pytest.mark.root
def test_a_mounts_password_is_shown_nowhere(iopath, shown, tmp_path):
    source, kept = f"//me:{MARKER}/{MARKER}@{MARKER}@host/share", "//host/share"
    program("fio")
    (tmp_path / "data").mkdir()
    iopath.mount_first(f"mount -t tmpfs {shlex.quote(source)} data")
    _, texts = shown("storage", "data", "--profile", QUICK, runner=iopath)
    assert json.loads(texts["out.json"])["volume"]["source"] == kept
    assert kept in texts["terminal"]


def test_a_mounts_options_are_recorded_only_if_known(tmp_path):
    mount = f"9 1 0:9 / /data rw - nfs4 me:{MARKER}@host:/data rw,nconnect=8,auth={MARKER},{MARKER}"
    write_tree(tmp_path, {"mountinfo": mount})
    volume = read_volume("/data", sysfs=tmp_path, proc=tmp_path)
    assert (volume.source, volume.options) == ("host:/data", ["rw", "nconnect=8"])


@pytest.mark.parametrize(("quirk", "by_flag"), [(None, True), ("echo", False)])
def test_what_is_sent_to_a_server_is_shown_nowhere(monkeypatch, shown, server, quirk, by_flag):
    address = f"{server}/{MARKER}u/v1"
    monkeypatch.setenv("OPENAI_API_KEY", f"sk-{MARKER}k")
    monkeypatch.setenv("OPENAI_API_BASE", "" if by_flag else address)
    code, texts = shown(
        *("bench", "llm", "--requests=2", "--concurrency=1", "--output-tokens=2"),
        *["--base-url", address] * by_flag,
        *("--metadata", f"hf_token={MARKER}", "--results-dir=llmperf"),
        f"--additional-sampling-params={json.dumps(SAMPLING | {'quirk': quirk})}",
    )
    record = json.loads(texts["out.json"])
    [case], sampling = record["benchmarks"], record["settings"]["bench"]["llm"]["sampling"]
    assert (case["base_url"], case["completed_count"]) == (server, 0 if quirk else 2)
    assert (sampling["temperature"], sampling["extra"]) == (0.5, "[redacted]")
    [summary] = (json.loads(text) for name, text in texts.items() if "_summary" in name)
    assert (summary["hf_token"], summary["additional_sampling_params_temperature"]) == (MARKER, 0.5)
    if quirk:
        assert (code, "POST /[redacted]/v1/chat" in case["failures"][0]["example"]) == (3, True)


def test_a_profiles_secrets_and_an_exceptions_are_shown_nowhere(monkeypatch, shown, tmp_path):
    write_tree(tmp_path, {"site.toml": PROFILE, "model.py": FAILING_MODEL})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", MARKER)
    _, texts = shown(
        "bench", "train", "--model=model.py:build", "--device=cpu", "--profile=site.toml"
    )
    [case] = json.loads(texts["out.json"])["benchmarks"]
    assert "OSError: [redacted] was refused at https://store" in case["error"]


@pytest.mark.parametrize("form", ["json", "normal"])
def test_a_fio_jobs_options_are_shown_nowhere(shown, tmp_path, form):
    job = f"--name=job --ioengine=null --size=1m --filename={MARKER} --description={MARKER}"
    job += f" --exec_prerun=:\t{MARKER} --output=fio.txt --output-format={form}"
    subprocess.run([program("fio"), *job.split(" ")], cwd=tmp_path, check=True, capture_output=True)
    assert MARKER in (tmp_path / "fio.txt").read_text()
    _, texts = shown("storage", "--from", "fio.txt")
    assert [one["name"] for one in json.loads(texts["out.json"])["storage"]] == ["job"]


def test_a_watched_jobs_arguments_are_shown_nowhere(shown, iopath):
    job = ("--", "true", "--token", MARKER, f"https://host/{MARKER}")
    code, texts = shown("watch", job=job, runner=iopath)
    assert (code, json.loads(texts["out.json"])["arguments"][0]) == (0, "watch")


@pytest.mark.parametrize(
    "arguments",
    [
        ("bench", "llm", f"http://127.0.0.1:1/{MARKER}/v1"),
        ("storage", f"me:{MARKER}@host:/data"),
        ("check-links", "--from", f"https://host/lspci.txt?sig={MARKER}"),
    ],
)
def test_a_misplaced_address_is_refused_without_its_secret(shown, arguments):
    assert shown(*arguments)[0] == 2
