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


def users_folder(folder):
    """Its files have the names of iopath's own, and are shorter than fio would expect."""
    (folder / "iopath-run-mine").mkdir(parents=True)
    for name in ("data", "file.0.0", "checkpoint.0", "iopath-run-mine/data"):
        (folder / name).write_text(f"my {name}")
    return folder


def contents(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) if path.is_file() else None
        for path in folder.rglob("*")
    }
