import msgspec
from msgspec.structs import replace

from iopath_bench.audit.judge.baseline import expectations_from
from iopath_bench.audit.sequence import Sequence
from iopath_bench.audit.settings import AuditOptions
from iopath_bench.core.errors import InputError
from iopath_bench.core.findings import Finding
from iopath_bench.core.options import entry_point
from iopath_bench.core.profile_schema import Profile
from iopath_bench.core.profiles import load_profile
from iopath_bench.core.record import Record
from iopath_bench.core.record_files import load_record
from iopath_bench.models.catalog import find_model
from iopath_bench.pipeline.plan import find_demand
from iopath_bench.system.run import recording

_TABLES = ("audit", "links", "storage", "saturate")


@entry_point
def audit(options: AuditOptions) -> Record:
    """Is this node fit to deploy? A check that cannot run is in the record, and raises nothing."""
    resolved, caveats = prepare_audit(options)
    # This process never asks the driver, which can block for ever on a lost GPU.
    with recording("audit", audit_tables(resolved), options.listener, asks_driver=False) as run:
        Sequence(run, resolved, caveats).carry_out()
    return run.record


def prepare_audit(options: AuditOptions) -> tuple[Profile, list[Finding]]:
    """The settings, with a baseline's expectations in them, and what qualifies that baseline."""
    skipped = {
        "checks": dict.fromkeys(options.skip, "off"),
        "load_free_gpus": False if "copy" in options.skip else None,
    }
    resolved = load_profile(options.profile, audit=skipped)
    _refuse_unknown_names(resolved)
    resolved, caveats = _with_baseline(resolved)
    if "write" not in options.given and resolved.audit.expect.at_least.write_bytes_per_s:
        resolved = replace(resolved, storage=replace(resolved.storage, write=True))
    return resolved, caveats


def _refuse_unknown_names(profile: Profile) -> None:
    """Now, and not as a check that could not run, minutes later."""
    find_model(profile.saturate.model)
    find_demand(profile.saturate)


def _with_baseline(profile: Profile) -> tuple[Profile, list[Finding]]:
    source = profile.audit.baseline
    if source is None:
        return profile, []
    baseline = load_record(source)
    if baseline.pci is None or not baseline.complete:
        raise InputError(
            f"{source} is no finished record of a node's devices.",
            "make one on a good node: iopath audit --out good-node.json",
        )
    expect, caveats = expectations_from(baseline, profile.audit, audit_tables(profile))
    return replace(profile, audit=replace(profile.audit, expect=expect)), caveats


def audit_tables(profile: Profile) -> dict[str, object]:
    return {name: msgspec.to_builtins(getattr(profile, name)) for name in _TABLES}
