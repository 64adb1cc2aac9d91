"""Server-sent events, from bytes that may be split anywhere."""

import codecs
import re
from collections.abc import Iterator

_MAX_EVENT_BYTES = 4_000_000
_END_OF_LINE = re.compile(rb"\r\n|\n|\r(?!\Z)")  # a last CR may yet be followed by its LF


class EventStream:
    def __init__(self) -> None:
        self._pending, self._data = b"", list[bytes]()

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        """The data of each event that is now whole. Comments and other fields are dropped."""
        *lines, self._pending = _END_OF_LINE.split(self._pending + chunk)
        for line in lines:
            field, _, value = line.removeprefix(codecs.BOM_UTF8).partition(b":")
            if field == b"data":
                self._data.append(value)
            elif not line:
                data, self._data = b"\n".join(self._data).strip(), []
                if data:
                    yield data
        if len(self._pending) + sum(map(len, self._data)) > _MAX_EVENT_BYTES:
            raise ValueError("an event is longer than 4 MB")
