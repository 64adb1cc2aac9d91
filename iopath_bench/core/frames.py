"""Lists of structs as pandas frames. What was not measured has its columns, and no rows."""

from collections.abc import Sequence
from typing import get_args

import pandas as pd
from msgspec import Struct, structs


def frames_of(series: Struct | None, shape: type[Struct]) -> dict[str, pd.DataFrame]:
    """One for each field of `shape`."""
    return {
        field.encode_name: frame(getattr(series, field.name, ()), get_args(field.type)[0])
        for field in structs.fields(shape)
    }


def frame(rows: Sequence[Struct], shape: type[Struct], **labels: list[str | None]) -> pd.DataFrame:
    table = pd.DataFrame(map(structs.astuple, rows), columns=list(shape.__struct_encode_fields__))
    never_measured = [name for name in table if table[name].isna().all()]
    table = table.astype(dict.fromkeys(never_measured, float))  # NaN, so that sums still work
    return table.assign(**{name: pd.Series(texts, dtype=object) for name, texts in labels.items()})
