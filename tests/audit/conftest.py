import pytest

from tests.support.storage import profile_with

PATIENT = "[audit]\ntime_limit_s = 250\n"
GPU_OPTIONAL = 'expect.devices.any = { kind = "gpu", count = 0 }\n'


@pytest.fixture
def audit(iopath, tmp_path):
    """With short fio jobs, and limits that a slow machine keeps to, and no need of a GPU."""

    def run(*arguments, settings="", timeouts="", jobs=("sequential-read",), storage=""):
        profile = profile_with(tmp_path, jobs, storage)
        profile.write_text(f"{profile.read_text()}\n{PATIENT}{GPU_OPTIONAL}{timeouts}\n{settings}")
        outcome = iopath("audit", "--profile", profile, "--json", *arguments)
        if outcome.stdout:
            outcome.checks = {one["name"]: one for one in outcome.record["checks"]}
            counting = (one for one in outcome.record["findings"] if not one["advisory"])
            outcome.failures = {one["id"] for one in counting if one["status"] == "fail"}
        return outcome

    return run
