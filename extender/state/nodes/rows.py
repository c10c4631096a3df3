"""The rows that stand for nodes. A row is reused, so whatever is kept by row must follow `released`."""

from array import array
from typing import TypeVar

import numpy as np

from extender.base.signals import Signal
from extender.state.nodes.columns import columns_of, grow_columns

K = TypeVar("K")

UNKNOWN = 0  # the row that stands for every node we have not seen: no labels, no limits, no reading
_FIRST_CAPACITY = 64


def count_row(rows: "dict[K, array[int]]", key: K, row: int, sign: int) -> None:
    """List a row once more under the key, or with a `sign` of -1 once less."""
    if sign > 0:
        rows.setdefault(key, array("i")).append(row)
    elif len(rows[key]) > 1:
        rows[key].remove(row)
    else:
        del rows[key]


class Rows:
    def __init__(self) -> None:
        self.capacity = _FIRST_CAPACITY  # the length of every column
        self.row_of: dict[str, int] = {}
        self.names = [""]
        self.version = 0  # rises whenever a name comes or goes
        self.changed_in = np.zeros(self.capacity, np.int64)  # dates a row, for those who keep one without a table
        self.grown: Signal[[int]] = Signal()
        self.taken: Signal[[int]] = Signal()
        self.released: Signal[[int]] = Signal()
        self._free: list[int] = []
        self.grown.subscribe(lambda capacity: grow_columns(self, capacity))

    def keep(self, table: object) -> None:
        """From now on, lengthen the table's columns with the rows, and zero a released row in them."""

        def clear(row: int) -> None:
            for column in columns_of(table):
                column[row] = 0

        self.grown.subscribe(lambda capacity: grow_columns(table, capacity))
        self.released.subscribe(clear)

    def take(self, name: str) -> int:
        if not self._free:
            self._free.append(len(self.names))
            self.names.append("")
            if len(self.names) > self.capacity:
                self.capacity = self.capacity * 3 // 2
                self.grown.emit(self.capacity)
        row = self.row_of[name] = self._free.pop()
        self._rename(row, name)
        self.taken.emit(row)
        return row

    def release(self, row: int) -> None:
        self.released.emit(row)
        del self.row_of[self.names[row]]
        self._rename(row, "")
        self._free.append(row)

    def _rename(self, row: int, name: str) -> None:
        self.version += 1
        self.names[row], self.changed_in[row] = name, self.version
