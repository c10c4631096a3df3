"""The rows that stand for nodes. A row is reused, so whatever is kept by row must follow `released`."""

from extender.cluster.columns import columns_of, grow_columns
from extender.cluster.signals import Signal

UNKNOWN = 0  # the row that stands for every node we have not seen: no labels, no limits, no reading
_FIRST_CAPACITY = 64


class Rows:
    def __init__(self) -> None:
        self.capacity = _FIRST_CAPACITY  # the length of every column
        self.row_of: dict[str, int] = {}
        self.names = [""]
        self.version = 0  # rises whenever a name comes or goes
        self.grown: Signal[[int]] = Signal()
        self.released: Signal[[int]] = Signal()
        self._free: list[int] = []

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
        self.names[row] = name
        self.version += 1
        return row

    def release(self, row: int) -> None:
        self.released.emit(row)
        del self.row_of[self.names[row]]
        self.names[row] = ""
        self.version += 1
        self._free.append(row)
