"""The Python side of a declared option."""

import inspect
import pydoc
from pathlib import Path

import pytest

import iopath_bench
from iopath_bench.bench.settings import BenchOptions
from iopath_bench.core.options import entry_point
from iopath_bench.pipeline.settings import SaturateOptions


@entry_point
def saturate(options: SaturateOptions):
    return options


@entry_point
def bench(options: BenchOptions):
    return options


def test_a_keyword_beats_the_profile_and_none_does_not(tmp_path):
    (tmp_path / "site.toml").write_text("[saturate]\nworkers = 3\nbatch_size = 5")
    options = saturate("resnet18", workers=0, batch_size=None, profile=tmp_path / "site.toml")
    settings = options.profile.saturate
    assert (settings.model, settings.workers, settings.batch_size) == ("resnet18", 0, 5)
    assert options.given == {"model": "resnet18", "workers": 0}


def test_a_path_is_recorded_as_text():
    assert saturate(data=Path("/data")).profile.saturate.data == "/data"


@pytest.mark.parametrize(("given", "held"), [(8, (8,)), ([1, 8], (1, 8)), (range(1, 3), (1, 2))])
def test_a_list_takes_one_value_or_several(given, held):
    assert bench("infer", batch_size=given).profile.bench.infer.batch_sizes == held


@pytest.mark.parametrize("duration", [120, "2m"])
def test_a_duration_is_seconds_or_the_flags_text(duration):
    assert bench("soak", duration=duration).profile.bench.soak_s == 120


@pytest.mark.parametrize(
    "call",
    [lambda: saturate(wrokers=2), lambda: saturate("resnet50", "job.py:build"), lambda: bench()],
)
def test_a_wrong_call_is_a_type_error(call):
    with pytest.raises(TypeError):
        call()


@pytest.mark.parametrize("kind", ["trian", "ops"])
def test_an_unknown_kind_is_wrong_input(kind):
    with pytest.raises(iopath_bench.InputError, match=kind):
        bench(kind)


def test_the_signature_and_the_help_show_the_keywords():
    signature = str(inspect.signature(iopath_bench.saturate))
    assert signature.startswith("(model=None, *, workload=None, data=None,")
    assert signature.endswith("verify=None, profile=None, listener=None)")
    assert "workers: The loader's workers." in pydoc.render_doc(iopath_bench.saturate)


@pytest.mark.slow
def test_a_type_checker_sees_each_functions_keywords(tmp_path, monkeypatch):
    from mypy import api

    monkeypatch.setenv("MYPYPATH", str(Path(iopath_bench.__file__).parents[1]))
    (program := tmp_path / "program.py").write_text(
        "import iopath_bench\n"
        "iopath_bench.saturate('resnet50', emulate='h100').feed\n"
        "iopath_bench.storage('/data', checkpoint_size='140GB')\n"
        "iopath_bench.bench('infer', ['resnet50'], batch_size=range(1, 3))\n"
        "iopath_bench.audit(skipp='feed')\n"
    )
    flags = ["--follow-imports=silent", "--no-site-packages", f"--cache-dir={tmp_path}"]
    errors = [one for one in api.run([*flags, str(program)])[0].splitlines() if "error:" in one]
    assert [one.partition("error: ")[2].partition(" for ")[0] for one in errors] == [
        'Unexpected keyword argument "skipp"'
    ]
