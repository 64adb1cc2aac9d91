"""An output replaces only an earlier output, and never a file that the command reads."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from iopath_bench import InputError, load_record, save_record
from iopath_bench.cli.inputs import Inputs
from iopath_bench.cli.outputs import Outputs
from iopath_bench.cli.reports import render
from iopath_bench.core.overwriting import REPORTS, require_replaceable
from tests.support.nodes import judged, measured
from tests.support.records import record

USERS_FILES = {
    "job.py": "open('ran', 'w')",
    "pkg/__init__.py": "",
    "pkg/job.py": "open('ran', 'w')",
    "config.json": '{"lr": 0.1}',
    "p.toml": "extends = 'parent.toml'",
    "parent.toml": "saturate.seed = 1",
    "site.toml": "audit.baseline = 'good.json'",
    "data/labels.csv": "image,label\n",
    "data/empty.csv": "",
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    for name, text in USERS_FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in ("good.json", "old/x.json", "new/x.json"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save_record(judged(measured()), tmp_path / name)
    (tmp_path / "hard.json").hardlink_to(tmp_path / "new/x.json")
    (tmp_path / "soft.json").symlink_to("good.json")
    monkeypatch.chdir(tmp_path)
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def checked(out, **inputs):
    outputs = Outputs(paths=[out])
    outputs.reserve(Inputs(**inputs))
    outputs.release()
    return outputs


@pytest.mark.parametrize(
    "command",
    [
        "compare old/ new/ --out new/x.json",
        "compare old/ new/ --out hard.json",
        "watch --trace job.py -- python job.py",
        "watch --out config.json -- python job.py --config config.json",
        "watch --profile p.toml --trace p.toml -- python job.py",
        "watch --profile p.toml --trace parent.toml -- python job.py",
        "watch --trace pkg/job.py -- python -m pkg.job",
        "watch --trace pkg/__init__.py -- python -m pkg.job",
        "watch --out metrics.json -- python job.py --save=metrics.json",
        "saturate --workload job.py:build_loader --emulate 200 --trace job.py",
        "saturate --data data --emulate 200 --out data/labels.csv",
        "saturate --data data --emulate 200 --out data/empty.csv",
        "audit --profile quick --profile site.toml --out soft.json",
    ],
)
def test_nothing_runs_and_nothing_changes(cli, files, command):
    before = files()
    cli(*shlex.split(command)).assert_error(2, "cannot write")
    assert files() == before


@pytest.mark.parametrize(
    "job",
    [
        "job --from=good.json",
        "job -fgood.json",
        "job soft.json",
        "job ./old/../good.json",
        "job inputs=[a.json,good.json]",
        "sh -c 'job <good.json;ls'",
        "sh -c 'job $FOLDER/good.json'",
        "sh -c 'cd old && job ../good.json'",
        """python -c "read('good.json')" """,
    ],
)
def test_an_earlier_record_that_the_job_names_is_an_input(files, monkeypatch, job):
    monkeypatch.setenv("FOLDER", os.getcwd())
    with pytest.raises(InputError, match="another use"):
        checked("good.json", job=shlex.split(job))


@pytest.mark.parametrize("job", ["job old/good.json --logs . '*' \"'\"", "job not-good.json"])
def test_a_job_that_names_other_files_may_run(files, job):
    checked("good.json", job=shlex.split(job))


@pytest.mark.parametrize("job", ["sh -c 'job \"my run.json\"'", "job '--in=my run.json'"])
def test_a_name_with_a_space_is_found(files, job):
    with pytest.raises(InputError, match="another use"):
        checked("my run.json", job=shlex.split(job))


def test_an_earlier_comparison_among_the_records_is_replaced(cli, files):
    assert cli("compare", "old", "new", "--out", "new/result.json").code == 0
    checked("new/result.json", records=["old", "new"])


@pytest.mark.parametrize("extension", [".md", ".html", ".prom"])
def test_a_report_inside_the_users_own_text_is_kept(tmp_path, extension):
    report = render(judged(measured()), extension)
    for content in (b"# My notes\n" + report, report + b"my_note 1\n"):
        (tmp_path / "out").write_bytes(content)
        with pytest.raises(InputError, match="not an earlier output"):
            require_replaceable(tmp_path / "out", REPORTS)


@pytest.mark.parametrize("content", ['{"format": 1, "lr": 2}', '{"traceEvents":[]}', "host,ip\n"])
def test_another_tools_file_is_kept(tmp_path, content):
    (tmp_path / "out").write_text(content)
    with pytest.raises(InputError, match="not an earlier output"):
        require_replaceable(tmp_path / "out", REPORTS)


def test_an_empty_file_and_a_pipe_take_an_output(iopath, files, tmp_path):
    (tmp_path / "tmp.json").touch()
    outcome = iopath("report", "good.json", "--out", "tmp.json", "--trace", "/dev/stdout")
    assert load_record("tmp.json") == load_record("good.json")
    assert json.loads(outcome.stdout)["traceEvents"]
    assert "fit to deploy" in outcome.stderr


def test_a_log_that_standard_output_goes_to_is_added_to(files):
    command = f"{sys.executable} -m iopath_bench report good.json --trace /dev/stdout >>job.py"
    subprocess.run(command, shell=True, capture_output=True)
    assert Path("job.py").read_text().startswith(USERS_FILES["job.py"] + '{"traceEvents"')


def test_a_file_that_the_job_makes_is_kept_and_the_record_goes_elsewhere(iopath, tmp_path):
    (tmp_path / "job.sh").write_text("echo mine >results.json; exit 7")
    iopath("watch", "--out", "results.json", "--", "sh", "job.sh").assert_error(7, "results.json")
    assert (tmp_path / "results.json").read_text() == "mine\n"
    [kept] = (tmp_path / "xdg_state_home/iopath").iterdir()
    assert load_record(kept).feed.exit_code == 7


@pytest.mark.parametrize(
    ("ranks", "command", "gpus", "survivor"),
    [
        ("1", "saturate", 8, "storage"),
        ("2", "saturate", 8, "saturate"),
        ("2", "saturate", None, "storage"),
        ("2", "audit", None, "storage"),
    ],
)
def test_another_hosts_record_is_kept_unless_they_measured_together(
    files, monkeypatch, ranks, command, gpus, survivor
):
    monkeypatch.setenv("WORLD_SIZE", ranks)
    monkeypatch.setenv("MASTER_ADDR", "localhost")
    own = judged(measured())
    own.command, own.settings = command, {"gpus": gpus}
    outputs = checked("run.json")
    outputs.checkpoint(own)
    save_record(record("storage"), "run.json")
    outputs.checkpoint(own)
    assert load_record("run.json").command == survivor
