from typing import Annotated

from iopath_bench.core.settings import Option, Options


class ReportOptions(Options, frozen=True):
    """Show a saved record, and exit with its verdict."""

    record: Annotated[
        str, Option("A saved .json record, or -.", "RECORD", given_as="argument", names="file")
    ]
