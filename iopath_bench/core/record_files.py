"""Records to and from disk."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from iopath_bench.core.errors import InputError
from iopath_bench.core.nesting import MAX_DEPTH, is_too_deep, too_deep
from iopath_bench.core.record import FORMAT, Record
from iopath_bench.core.textfile import display_name, json_object_in, read_text

LIMIT_BYTES = 200_000_000
_HINT = "give a file that `iopath … --out FILE.json` or `--json` wrote."
_DECODER = msgspec.json.Decoder(Record)
_ENDINGS = (".json", ".json.gz")


def encode_record(record: Record) -> bytes:
    try:
        compact = msgspec.json.encode(record)
    except UnicodeEncodeError:  # a surrogate stands for a file name's stray byte
        text = json.dumps(msgspec.to_builtins(record), ensure_ascii=False, allow_nan=False)
        compact = text.encode(errors="replace")
    return msgspec.json.format(compact, indent=1) + b"\n"


def save_record(record: Record, path: str | Path) -> None:
    write_atomically(Path(path), encode_record(record))


def load_record(source: str | Path) -> Record:
    name = display_name(source)
    record = _decode(read_text(source, limit_bytes=LIMIT_BYTES), name)
    if is_too_deep([record.settings, record.volume]):  # the types limit every other field's depth
        raise too_deep(name)
    return record


def _decode(text: str, name: str) -> Record:
    with suppress(msgspec.MsgspecError, RecursionError):  # the slow way below finds the reason
        if (record := _DECODER.decode(text)).format <= FORMAT:
            return record
    try:
        fields = msgspec.json.decode(json_object_in(text))
    except msgspec.DecodeError as error:
        raise InputError(f"{name} is cut off or is not JSON ({error}).", _HINT) from error
    except RecursionError:
        raise InputError(f"{name} is nested too deeply, or is not JSON.", _HINT) from None
    version = fields.get("format") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{name} is JSON, but not an iopath record.", _HINT)
    if version > FORMAT:
        raise InputError(
            f"{name} has record format {version}, and this iopath reads up to {FORMAT}.",
            "upgrade iopath on this machine.",
        )
    try:
        return msgspec.convert(fields, Record)
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is a damaged record: {error}.", _HINT) from error
    except RecursionError:
        raise too_deep(name) from None


def record_files(sources: Iterable[str | Path]) -> list[str]:
    """Each file once. A folder stands for the records anywhere under it."""
    files: dict[str, str] = {}
    for source in sources:
        for file in _records_under(source) if os.path.isdir(source) else [str(source)]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _records_under(top: str | Path) -> list[str]:
    found, unreadable = [], list[OSError]()
    for folder, subfolders, names in os.walk(top, onerror=unreadable.append):
        if folder.count(os.sep) - str(top).count(os.sep) > MAX_DEPTH:
            raise too_deep(f"the folder {top}")
        subfolders[:] = (name for name in subfolders if not name.startswith("."))
        wanted = (one for one in names if one.lower().endswith(_ENDINGS) and one[0] != ".")
        found += [os.path.join(folder, name) for name in wanted]
    if not found and not unreadable:
        raise InputError(f"{top} holds no .json file.", _HINT)
    # Loading an unreadable folder fails too, so it is reported as a damaged record is.
    return sorted([*found, *(str(error.filename) for error in unreadable)])


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` whole or not at all, whatever fails or is killed on the way."""
    target = path.resolve()  # so that a symlink keeps pointing at the new content
    draft = target.with_name(f".iopath-{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # there may be no earlier file, or no modes on this mount
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
