"""Where each set of peers is: those that are bound and staying, and those that hold a reservation."""

from array import array

import numpy as np

from extender.base.jit import Ints
from extender.state.pods.pods import Peers


class Spread:
    """Pods and reservations keep their rows from being released, so nothing here outlasts a row."""

    def __init__(self) -> None:
        self._rows: dict[Peers, array[int]] = {}  # an entry for each pod

    def count(self, peers: Peers, row: int, sign: int) -> None:
        if sign > 0:
            self._rows.setdefault(peers, array("i")).append(row)
        elif len(self._rows[peers]) > 1:
            self._rows[peers].remove(row)
        else:
            del self._rows[peers]

    def by_row(self, peers: Peers, capacity: int) -> Ints:
        return np.bincount(np.array(self._rows.get(peers, ()), np.int64), minlength=capacity)
