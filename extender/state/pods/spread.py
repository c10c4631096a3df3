"""Where each set of peers is: those that are bound and staying, and those that hold a reservation."""

from array import array
from typing import TypeVar

import numpy as np

from extender.base.jit import Ints
from extender.state.pods.pods import Peers

K = TypeVar("K")


def count_row(rows: "dict[K, array[int]]", key: K, row: int, sign: int) -> None:
    if sign > 0:
        rows.setdefault(key, array("i")).append(row)
    elif len(rows[key]) > 1:
        rows[key].remove(row)
    else:
        del rows[key]


class Spread:
    """Pods and reservations keep their rows from being released, so nothing here outlasts a row."""

    def __init__(self) -> None:
        self._rows: dict[Peers, array[int]] = {}  # an entry for each pod

    def count(self, peers: Peers, row: int, sign: int) -> None:
        count_row(self._rows, peers, row, sign)

    def by_row(self, peers: Peers, capacity: int) -> Ints:
        return np.bincount(np.array(self._rows.get(peers, ()), np.int64), minlength=capacity)
