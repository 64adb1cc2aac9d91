"""What is asked of the worker that runs one probe of an audit, and what it answers."""

from iopath_bench.audit.record import Probe
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.record import Record
from iopath_bench.process.messages import Job, Message


class RunProbe(Job, frozen=True):
    runner = "audit.probes:run_probe"
    needs_tmpdir = False  # a full /tmp must not stop the checks that do not use it
    exit_wait_s = 1

    probe: Probe
    profile: Profile
    asks_driver: bool
    clock_origin_s: float


class Checkpoint(Message, frozen=True):
    record: Record
