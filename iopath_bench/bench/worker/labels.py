"""From the names of class folders to a model's class numbers."""

import os
from collections import defaultdict

from timm.data import ImageNetInfo

from iopath_bench.core.errors import InputError, unknown_name
from iopath_bench.core.textfile import read_text
from iopath_bench.data.formats.images import SUFFIXES

Labelled = tuple[str, int]
LIMIT_BYTES = 10_000_000


def _plain(name: str) -> str:
    return name.strip().casefold().replace("_", " ")


class Labels:
    def __init__(self, classes_file: str | None) -> None:
        """With no file, a folder is named by an ImageNet-1k class's WordNet id, number or name."""
        if classes_file:
            lines = read_text(classes_file, limit_bytes=LIMIT_BYTES).splitlines()
            names = [[line] for line in lines if line.strip()]
        else:
            known = ImageNetInfo()
            names = [
                [
                    known.index_to_label_name(n),
                    *known.index_to_description(n, True).split(":")[0].split(","),
                ]
                for n in range(known.num_classes())
            ]
        self.count = len(names) if classes_file else None
        self.seen: dict[int, str] = {}
        self._numbers: dict[str, set[int]] = defaultdict(set)
        for number, own in enumerate(names):
            for name in own:
                self._numbers[_plain(name)].add(number)
        for number in range(len(names)):
            self._numbers.setdefault(str(number), {number})

    def images_in(self, folder: str) -> list[Labelled]:
        try:
            classes = [one for one in os.scandir(folder) if one.is_dir() and one.name[0] != "."]
        except OSError as error:
            raise InputError(f"cannot read {folder}: {error.strerror}.") from error
        images = [
            (os.path.join(place, name), self._number(entry.name))
            for entry in classes
            for place, _, names in os.walk(entry.path)
            for name in names
            if name.lower().endswith(SUFFIXES) and name[0] != "."
        ]
        if not images:
            raise InputError(f"{folder} has no images.", "it needs a folder for each class.")
        return sorted(images)

    def _number(self, name: str) -> int:
        numbers = self._numbers.get(_plain(name))
        if not numbers:
            raise unknown_name("class", name, self._numbers)
        if len(numbers) > 1:
            choices = " or ".join(map(str, sorted(numbers)))
            raise InputError(f'"{name}" names several classes.', f"call its folder {choices}.")
        [number] = numbers
        self.seen.setdefault(number, name)
        return number
