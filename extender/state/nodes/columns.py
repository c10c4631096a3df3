"""Tables kept as one NumPy array a field, so that kernels can read them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from extender.base.jit import Floats


class ByResource(dict[str, Floats]):
    """A column for each resource that has been counted. Any other reads as zeros."""

    def __init__(self, rows: int) -> None:
        self.zeros = np.zeros(rows)

    def __missing__(self, resource: str) -> Floats:
        return self.zeros

    def add(self, row: int, amounts: dict[str, int], sign: int = 1) -> None:
        for resource, amount in amounts.items():
            if resource not in self:
                self[resource] = np.zeros_like(self.zeros)
            self[resource][row] += sign * amount

    def copy(self) -> "ByResource":
        twin = ByResource(len(self.zeros))
        twin.update({resource: column.copy() for resource, column in self.items()})
        return twin


def _grown(column: NDArray[Any], rows: int) -> NDArray[Any]:
    bigger = np.zeros((rows, *column.shape[1:]), column.dtype)
    bigger[: len(column)] = column
    return bigger


def columns_of(table: object) -> Iterator[NDArray[Any]]:
    for field in vars(table).values():
        if isinstance(field, np.ndarray):
            yield field
        elif isinstance(field, ByResource):
            yield from field.values()


def grow_columns(table: object, rows: int) -> None:
    """Lengthen every column of `table`, with zeros."""
    for name, field in vars(table).items():
        if isinstance(field, np.ndarray):
            setattr(table, name, _grown(field, rows))
        elif isinstance(field, ByResource):
            field.zeros = np.zeros(rows)
            field.update({resource: _grown(column, rows) for resource, column in field.items()})


class Slots:
    """Hands out the places in a table's columns, and lengthens them when all are taken."""

    def __init__(self, table: object) -> None:
        self._table = table
        self._length = 0
        self._free: list[int] = []

    def take(self) -> int:
        if not self._free:
            old, self._length = self._length, self._length * 5 // 4 + 64
            grow_columns(self._table, self._length)
            self._free += range(self._length - 1, old - 1, -1)
        return self._free.pop()

    def free(self, slot: int) -> None:
        self._free.append(slot)
