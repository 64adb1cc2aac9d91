import msgspec


class Frozen(msgspec.Struct, frozen=True):
    """A part of the record. Units are in the field names; what could not be read is `None`."""


class Interval(Frozen, frozen=True):
    """For a measured rate, a 95% confidence interval."""

    low: float
    high: float
