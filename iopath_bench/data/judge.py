"""Whether the files that are measured can stand for the folder that the user named."""

from collections.abc import Iterator
from dataclasses import dataclass

from iopath_bench.core import units
from iopath_bench.core.findings import Finding
from iopath_bench.data.record import Dataset, OtherFiles

_MAX_FRACTION, _NOTICEABLE_FRACTION = 0.5, 0.1
_OVERWHELMING_FRACTION = 0.8
_MAX_PACKED_GROWTH = 2  # tar gives each file a header, and pads it
_ARCHIVES = (".tar", ".zip", ".7z", ".rar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
_WEIGHTS = (".ckpt", ".pth", ".safetensors", ".onnx")
_TEXT = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".md", ".log")
_TYPES_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Gap:
    """A part of the dataset that the trials do not read."""

    id: str
    message: str
    fix: str
    is_large: bool
    """The headline must mention it."""
    bars_a_verdict: bool

    def finding(self) -> Finding:
        return Finding(self.id, "warn", "data", self.message, self.fix, advisory=not self.is_large)


def gaps(dataset: Dataset) -> Iterator[Gap]:
    yield from _other_types(dataset)
    yield from _unreadable_folders(dataset)
    yield from _broken_links(dataset)
    yield from _unreadable_files(dataset)


def _other_types(dataset: Dataset) -> Iterator[Gap]:
    others = _possible_samples(dataset)
    if _share_of_bytes(others, dataset) <= _MAX_FRACTION:
        return
    enough = max(2, _NOTICEABLE_FRACTION * dataset.file_count)
    like_samples = [files for files in others if files.file_count >= enough]
    trainable = [one for one in others if dataset.is_all_labels or not _is_by_product(one)]
    named = [
        f"{units.count(files.file_count, f'{files.suffix} file'.strip())}"
        f"{'' if files.suffix else ' with no suffix'} ({units.size(files.total_bytes)})"
        for files in others[:_TYPES_NAMED]
        if files.total_bytes >= _NOTICEABLE_FRACTION * others[0].total_bytes
    ]
    yield Gap(
        id="data.other-files",
        message=f"most of the data is in {units.series(named)}, which iopath does not read as "
        f"{dataset.kind}; it can read only {units.count(dataset.file_count, 'file')} "
        f"({units.size(dataset.total_bytes)}).",
        fix="if you train on those other files, time your own loader with --workload or `iopath "
        "watch`. If not, give --data a folder without them.",
        is_large=True,
        bars_a_verdict=_share_of_bytes(trainable, dataset) >= _OVERWHELMING_FRACTION
        or _share_of_bytes(like_samples, dataset) > _MAX_FRACTION,
    )


def _possible_samples(dataset: Dataset) -> list[OtherFiles]:
    """Not text, nor the archives that the dataset could have been unpacked from."""
    others = [files for files in dataset.left_out.other_files if files.suffix not in _TEXT]
    packed_bytes = sum(files.total_bytes for files in others if files.suffix in _ARCHIVES)
    if packed_bytes > _MAX_PACKED_GROWTH * dataset.total_bytes:
        return others
    return [files for files in others if files.suffix not in _ARCHIVES]


def _is_by_product(files: OtherFiles) -> bool:
    """A download or a checkpoint, however large. But several tar files are a loader's shards."""
    are_shards = files.suffix.startswith(".tar") and files.file_count > 1
    return files.suffix in (*_ARCHIVES, *_WEIGHTS) and not are_shards


def _share_of_bytes(others: list[OtherFiles], dataset: Dataset) -> float:
    other_bytes = sum(files.total_bytes for files in others)
    return other_bytes / max(1, other_bytes + dataset.total_bytes)


def _unreadable_folders(dataset: Dataset) -> Iterator[Gap]:
    left_out = dataset.left_out
    if count := left_out.unreadable_folder_count:
        examples = left_out.unreadable_folders
        yield Gap(
            id="data.closed-folders",
            message=f"{units.count(count, 'folder')} under {dataset.path} cannot be read"
            f"{', such as' if count > len(examples) else ':'} {', '.join(examples)}.",
            fix="get permission to read them, or give --data a folder that is all readable.",
            is_large=True,  # nothing tells how much they hold
            bars_a_verdict=left_out.unreadable_folder_fraction >= _MAX_FRACTION,
        )


def _broken_links(dataset: Dataset) -> Iterator[Gap]:
    count = dataset.left_out.broken_link_count
    if (share := count / (count + dataset.file_count)) >= _NOTICEABLE_FRACTION:
        yield Gap(
            id="data.broken-links",
            message=f"{count:,} of the {count + dataset.file_count:,} files are broken symlinks.",
            fix="fetch or mount what they point to.",
            is_large=True,
            bars_a_verdict=share >= _MAX_FRACTION,
        )


def _unreadable_files(dataset: Dataset) -> Iterator[Gap]:
    share = dataset.unreadable_fraction or 0
    is_large = share >= _NOTICEABLE_FRACTION
    if dataset.unreadable_count or is_large:
        amount = (
            f"about {units.percent(share)} of the data"
            if is_large
            else units.count(dataset.unreadable_count, "file")
        )
        yield Gap(
            id="data.unreadable",
            message=f"{amount} cannot be read or decoded, such as "
            f"{', '.join(dataset.unreadable_examples)}.",
            fix="remove or repair those files: most loaders stop at the first.",
            is_large=is_large,
            bars_a_verdict=share >= _MAX_FRACTION,
        )
