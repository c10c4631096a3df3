"""The container images that nodes say they hold."""

import sys
from array import array
from collections.abc import Iterable

from extender.kube import objects
from extender.state.nodes.rows import count_row


class Images:
    def __init__(self) -> None:
        self.rows: dict[str, array[int]] = {}  # by each name of an image
        self.sizes: dict[str, int] = {}  # as in kube-scheduler, the first node to list a name gives its size
        self._names: dict[int, tuple[str, ...]] = {}

    def replace(self, row: int, images: Iterable[objects.Image]) -> None:
        old = set(self._names.pop(row, ()))
        new = {name: image.size_bytes for image in images for name in image.names or ()}
        for name in old - new.keys():
            count_row(self.rows, name, row, -1)
            if name not in self.rows:
                del self.sizes[name]
        for name in map(sys.intern, new.keys() - old):
            count_row(self.rows, name, row, 1)
            self.sizes.setdefault(name, max(min(new[name], 2**50), 0))
        if new:
            self._names[row] = tuple(map(sys.intern, new))
