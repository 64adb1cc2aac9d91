from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, field

from iopath_bench.core.settings import Fraction, Option, Options, Table

if TYPE_CHECKING:
    from iopath_bench.core.record import Record


class NoiseFloors(Table, frozen=True):
    """How far two runs of the same thing may lie apart, beyond what either shows within itself.
    Three runs or more on both sides can show that it is less."""

    copy: Fraction = 0.04
    step: Fraction = 0.03
    loading: Fraction = 0.10
    """Decoding, and what is delivered to a starved step."""
    storage: Fraction = 0.25
    """The node's own NVMe or SATA drives, or any under a cgroup's cap."""
    shared_storage: Fraction = 0.65
    """A virtual or remote disk, which has other users."""
    tail: Fraction = 0.50
    """p90, p99, start-up time and peak memory. It adds to three times the above."""


class CompareSettings(Table, frozen=True):
    min_change_fraction: Fraction = field(default=0.05, name="least_change_fraction")
    """A smaller change is no regression, however certain."""
    accuracy_drop_fraction: Fraction = 0.01
    """The same for accuracy, in points: 0.76 may fall to 0.75."""
    max_noise_fraction: Fraction = 0.45
    """A larger fall never passes as noise, nor does one of four times its floor."""
    noise: NoiseFloors = NoiseFloors()


class CompareOptions(Options, frozen=True):
    """Is NEW slower than OLD, beyond noise? Exits 1 on a regression."""

    tables = ("compare",)
    positional = ("old", "new")

    old: Annotated[
        "str | Path | Record",
        Option("A record, or a folder of repeats.", "OLD", given_as="argument", names="records"),
    ]
    new: Annotated[
        "str | Path | Record",
        Option("The same, after the change.", "NEW", given_as="argument", names="records"),
    ]


class FleetSettings(Table, frozen=True):
    every_record: Annotated[
        bool, Option("Keep a host's earlier records, and not only its latest.", flags=("--all",))
    ] = False
    min_peers: Annotated[int, Meta(ge=3)] = field(default=5, name="least_peers")
    """In a smaller group, each node is compared with the best."""
    warn_shortfall_fraction: Fraction = 0.10
    """Below the peers' median, and also beyond their spread."""
    fail_shortfall_fraction: Fraction = 0.20
    false_alarm_fraction: Fraction = 0.01
    """The chance that a fleet of sound nodes has any rate flagged."""
    allow_less_hardware: tuple[str, ...] = ()
    """What some nodes were ordered with less of, such as ["memory", "NVMe drives"]."""
    max_lag_s: Annotated[float, Meta(gt=0)] = 30 * 86_400.0
    """Without max_age_s, a record this much older than its peers' is stale."""
    max_age_s: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Option("A record older than this, such as 24h or 7d, is stale.", "TIME"),
    ] = None


class FleetOptions(Options, frozen=True):
    """Which nodes stand out from their peers, and how?"""

    tables = ("fleet",)
    positional = ("records",)

    records: Annotated[
        tuple[str | Path, ...],
        Option(
            "Saved records, or folders of them.", "RECORD…", given_as="argument", names="records"
        ),
    ]
    expect: Annotated[
        str | Path | int | None,
        Option("The nodes that must each have a record.", "HOSTS_FILE|COUNT", names="file"),
    ] = None
