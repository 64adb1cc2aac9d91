from contextlib import AbstractContextManager
from pathlib import Path

from iopath_bench.core.profile_schema import Profile
from iopath_bench.process.scratch import Scratch, default_scratch, scratch_folder


def bench_scratch(profile: Profile) -> AbstractContextManager[Scratch]:
    """A suite's `--scratch` is never made: a mount that is missing must not be timed as /."""
    audited = profile.audit.scratch
    place = Path(audited or profile.saturate.scratch or default_scratch()).expanduser()
    return scratch_folder(place, create=not audited, timeout_s=profile.storage.stall_timeout_s)


def require_scratch(profile: Profile) -> None:
    """Refuses a suite's `--scratch` that cannot be used, and leaves nothing in it."""
    if profile.audit.scratch:
        with bench_scratch(profile):
            return
