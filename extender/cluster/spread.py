"""Where each set of peers is: those that are bound and staying, and those that hold a claim."""

import numpy as np

from extender.cluster.pods import Peers
from extender.jit import Ints


class Spread:
    """Pods and claims keep their rows from being released, so nothing here outlasts a row."""

    def __init__(self) -> None:
        self._on_rows: dict[Peers, dict[int, int]] = {}

    def count(self, peers: Peers, row: int, sign: int) -> None:
        on_rows = self._on_rows.setdefault(peers, {})
        on_rows[row] = on_rows.get(row, 0) + sign
        if not on_rows[row]:
            del on_rows[row]
            if not on_rows:
                del self._on_rows[peers]

    def by_row(self, peers: Peers, capacity: int) -> Ints:
        counts = np.zeros(capacity, np.int64)
        if on_rows := self._on_rows.get(peers):
            counts[np.fromiter(on_rows, np.int64)] = np.fromiter(on_rows.values(), np.int64)
        return counts
