"""The types that a profile's tables are made of."""

from typing import Annotated

import msgspec
from msgspec import Meta

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Fraction = Annotated[float, Meta(gt=0, lt=1)]


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Window(Table, frozen=True, kw_only=True):
    min_s: Seconds
    max_s: Seconds

    def __post_init__(self) -> None:
        if self.min_s > self.max_s:
            raise ValueError("min_s is more than max_s")
