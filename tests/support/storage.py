from benchmarks.rigs.running import QUICK
from iopath_bench.core.profiles import load_profile


def profile_with(folder, jobs, storage_settings=""):
    """The quick profile, with only these jobs."""
    others = (
        f"jobs.{name}.enabled = false" for name in load_profile().storage.jobs if name not in jobs
    )
    path = folder / "jobs.toml"
    path.write_text("\n".join([f'extends = "{QUICK}"', "[storage]", storage_settings, *others]))
    return path


def by_name(outcome):
    return {result["name"]: result for result in outcome.record["storage"]}
