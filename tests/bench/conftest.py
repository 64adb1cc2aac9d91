import pytest

from benchmarks.rigs.running import PROJECT, QUICK


@pytest.fixture
def bench(iopath, tmp_path):
    """A model that begins with a colon is one of tests/jobs/small_models.py."""

    def arguments(kind, models, *flags, settings=""):
        (profile := tmp_path / "bench.toml").write_text(f'extends = "{QUICK}"\n[bench]\n{settings}')
        own = PROJECT / "tests/jobs/small_models.py"
        names = (f"{own}{name}" if name[0] == ":" else name for name in models.split(","))
        return ["bench", kind, "--model", ",".join(names), "--profile", profile, "--json", *flags]

    def run(*given, on_a_gpu=False, **options):
        outcome = iopath(*arguments(*given, **options), *["--device=cpu"] * (not on_a_gpu))
        outcome.cases = outcome.record["benchmarks"] if outcome.stdout else []
        return outcome

    run.arguments = arguments
    return run
