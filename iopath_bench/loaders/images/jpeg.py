"""Reads a JPEG's header, and finds damage in its data, of which PIL and nvJPEG say nothing."""

import re
import struct
from typing import NamedTuple

import numpy as np
import simplejpeg

START, END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _START_OF_SCAN, _ADOBE = 0xC0, 0xDA, 0xEE
_ADOBE_TRANSFORM_AT = 15
_HEIGHT_AT = 5
_MAX_SIDE = 16384  # that the GPU's JPEG engine takes
_MAX_PIXELS = 2**26
# Each component's sampling factors: grey, 4:4:4, 4:2:2 and 4:2:0.
_USUAL_SAMPLING = (b"\x11", b"\x11\x11\x11", b"\x21\x11\x11", b"\x22\x11\x11")
# From libjpeg's jerror.h. Its other warnings are about the header, and leave the picture whole.
_DAMAGE = re.compile(
    r"(?P<left_over>\d+) extraneous bytes before marker 0xd[0-79]|[Pp]remature end"
    r"|bad (Huffman|arithmetic) code|instead of RST|Inconsistent progression|Unsupported marker"
)
_FIRST_RESTART, _LAST_RESTART = 0xD0, 0xD7
_WORD_BYTES, _MIN_HOLE_WORDS = 8, 4


class PlainJpeg(NamedTuple):
    """A baseline, 8-bit, grey or YCbCr JPEG in one scan, which has not been cut short."""

    height: int
    width: int
    frame_at: int
    data_at: int

    def top_rows(self, content: bytes, rows: int) -> bytearray:
        """The same file, with a header which makes any decoder stop after these rows."""
        shortened = bytearray(content)
        struct.pack_into(">H", shortened, self.frame_at + _HEIGHT_AT, min(rows, self.height))
        return shortened


def plain_jpeg(content: bytes) -> PlainJpeg | None:
    """`None` for all else, which is left to PIL. nvJPEG would take a cut file in silence."""
    if not content.startswith(START) or not content.endswith(END):
        return None
    at, found, components = len(START), None, b""
    try:
        while content[at] == 0xFF:
            marker, length = struct.unpack_from(">BH", content, at + 1)
            if marker == _BASELINE_FRAME:
                bits, height, width, count = struct.unpack_from(">BHHB", content, at + 4)
                components = content[at + 10 : at + 10 + 3 * count]
                is_usual = components[1::3] in _USUAL_SAMPLING and components[::3] != b"RGB"
                fits = 0 < height * width <= _MAX_PIXELS and max(height, width) <= _MAX_SIDE
                if bits == 8 and fits and is_usual:
                    found = (height, width, at)
            elif marker == _ADOBE and content[at + _ADOBE_TRANSFORM_AT] != 1:
                return None
            elif marker == _START_OF_SCAN:
                is_one_scan = 3 * content[at + 4] == len(components)
                return PlainJpeg(*found, at + 2 + length) if found and is_one_scan else None
            at += 2 + length
    except (IndexError, struct.error):
        pass
    return None


def decode_checked(content: bytes, colorspace: str = "RGB", min_side: int = 0) -> np.ndarray | None:
    """`None` where libjpeg objects to anything but damage, which raises OSError, as in PIL."""
    try:
        image: np.ndarray = simplejpeg.decode_jpeg(
            content, colorspace, min_height=min_side, min_width=min_side, strict=True
        )
    except ValueError as error:
        if (found := _DAMAGE.search(str(error))) and not _is_padding(content, found["left_over"]):
            raise OSError(str(error)) from error
        return None
    return image


def check_for_damage(content: bytes) -> None:
    """For a file that another decoder will read. All the data is parsed, for a tiny picture."""
    if content.startswith(START):
        decode_checked(content, "GRAY", min_side=1)


def _is_padding(content: bytes, left_over: str | None) -> bool:
    """Some cameras put zeros before the end marker."""
    return left_over is not None and bytes(int(left_over)) + END in content


def is_suspect(content: bytes, data_at: int) -> bool:
    """A screen that costs far less than decoding: a stray marker, or a hole of zeros."""
    data = np.frombuffer(content, np.uint8)[data_at : -len(END)]
    after_ff = data[1:][data[:-1] == 0xFF]
    markers = after_ff[after_ff != 0]
    words = data[: len(data) // _WORD_BYTES * _WORD_BYTES].view(np.uint64)
    return bool(
        ((markers < _FIRST_RESTART) | (markers > _LAST_RESTART)).any()
        or len(words) - np.count_nonzero(words) >= _MIN_HOLE_WORDS
    )
