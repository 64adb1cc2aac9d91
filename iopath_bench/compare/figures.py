"""A record's figures as one flat list, for CSV, Prometheus, `compare` and `fleet`."""

from collections.abc import Iterator

from iopath_bench.bench.figures import case_figures
from iopath_bench.core import units
from iopath_bench.core.metrics import Figure
from iopath_bench.core.record import Record
from iopath_bench.pcie.inventory import NOUNS, parts_of
from iopath_bench.pipeline.figures import feed_figures
from iopath_bench.storage.figures import storage_figures


def figures_of(record: Record) -> list[Figure]:
    return [
        *_links(record),
        *_copies(record),
        *storage_figures(record),
        *_gpus(record),
        *case_figures(record),
        *feed_figures(record),
    ]


def compared_figures(record: Record) -> dict[tuple[str, str], Figure]:
    """By metric and subject. Of like devices, the slowest stands for all."""
    compared = (one for one in figures_of(record) if one.noise and one.value >= 0)
    fastest_first = sorted(compared, key=lambda one: -one.value if one.address else 0)
    return {(one.metric, one.subject): one for one in fastest_first}


def _links(record: Record) -> Iterator[Figure]:
    for kind, noun in NOUNS.items():
        for link in (part.link for part in parts_of(record, kind)):
            if link.path_bytes_per_s:
                where = link.address + (f" on {link.host}" if link.host else "")
                yield Figure("link_bytes_per_s", link.path_bytes_per_s, noun, where, "none")


def _copies(record: Record) -> Iterator[Figure]:
    """A GPU in a narrow slot must not stand for those in wide ones."""
    copies = record.pci.copies if record.pci else ()
    paths = {link.address: link.path_bytes_per_s or 0 for link in record.links}
    narrowest = min((paths.get(copy.address, 0) for copy in copies), default=0)
    for copy in copies:
        is_wider = (path := paths.get(copy.address, 0)) > narrowest
        if rate := copy.bytes_per_s:
            subject = f"on a link of {units.bandwidth(path)}" if is_wider else ""
            yield Figure(
                "copy_bytes_per_s", rate, subject, copy.address, "copy", is_optional=is_wider
            )


def _gpus(record: Record) -> Iterator[Figure]:
    for card in record.gpu_driver.cards if record.gpu_driver else ():
        for field in ("temperature_c", "corrected_errors", "uncorrected_errors", "active_nvlinks"):
            if (value := getattr(card, field)) is not None:
                yield Figure(f"gpu_{field}", value, address=card.address or "")
