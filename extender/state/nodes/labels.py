"""Node labels, indexed so that a selector becomes a mask over the node rows."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from extender.base.jit import Ints, Mask
from extender.kube.objects import Requirement
from extender.kube.selectors import satisfies

A = TypeVar("A", bound=NDArray[Any])

_MEMO_BYTES = 32 * 2**20


class _Column:
    """One label's value on every row, as a small number. Zero means that the label is absent."""

    def __init__(self, rows: int, values: Mapping[int, str]) -> None:
        self.code_of: dict[str | None, int] = {None: 0}
        self.codes: Ints = np.zeros(rows, np.int64)
        for row, value in values.items():
            self.set(row, value)

    def set(self, row: int, value: str | None) -> None:
        self.codes[row] = self.code_of.setdefault(value, len(self.code_of))


class LabelIndex:
    def __init__(self, rows: int) -> None:
        self.values: dict[str, dict[int, str]] = {}
        self._columns: LRUCache[str, _Column] = LRUCache(256)
        self.resize(rows)

    def resize(self, rows: int) -> None:
        self.rows = rows
        self._columns.clear()
        self._forget()

    def _forget(self) -> None:
        self._memo: LRUCache[Hashable, NDArray[Any]] = LRUCache(_MEMO_BYTES, lambda array: array.nbytes + 512)

    def replace(self, row: int, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        if old == new:
            return
        for key in {key for key, _ in old.items() ^ new.items()}:
            if key in new:
                self.values.setdefault(key, {})[row] = new[key]
            else:
                del self.values[key][row]
                if not self.values[key]:
                    del self.values[key]
            if column := self._columns.get(key):
                column.set(row, new.get(key))
                if len(column.code_of) > 2 * self.rows:  # mostly values of nodes long gone
                    del self._columns[key]
        if self._memo:
            self._forget()

    def memo(self, key: Hashable, build: Callable[[], A]) -> A:
        """An array derived from the labels, kept until one of them changes. Callers must not alter it."""
        array = self._memo.get(key)
        if array is None:
            array = self._memo[key] = build()
        return cast(A, array)

    def _column(self, key: str) -> _Column:
        if key not in self._columns:
            self._columns[key] = _Column(self.rows, self.values.get(key, {}))
        return self._columns[key]

    def codes(self, key: str) -> Ints:
        return self._column(key).codes

    def having(self, key: str) -> Mask:
        mask = np.zeros(self.rows, np.bool_)
        mask[np.fromiter(self.values.get(key, ()), np.int64)] = True
        return mask

    def where(self, key: str, accepts: Callable[[str | None], bool]) -> Mask:
        column = self._column(key)
        return np.fromiter(map(accepts, column.code_of), np.bool_)[column.codes]

    def meeting(self, requirement: Requirement) -> Mask:
        if requirement.operator not in ("In", "NotIn"):
            return self.where(requirement.key, lambda value: satisfies(value, requirement))
        column = self._column(requirement.key)  # looked up, as a key such as the hostname has a value a node
        listed = np.zeros(len(column.code_of), np.bool_)
        listed[[column.code_of[value] for value in requirement.values if value in column.code_of]] = True
        return (listed if requirement.operator == "In" else ~listed)[column.codes]

    def meeting_all(self, requirements: Iterable[Requirement]) -> Mask:
        mask = np.ones(self.rows, np.bool_)
        for requirement in requirements:
            mask &= self.meeting(requirement)
        return mask

    def matching(self, selector: Mapping[str, str]) -> Mask:
        return self.meeting_all(Requirement(key, "In", (value,)) for key, value in selector.items())

    def sharing(self, key: str, nodes: Mask | Ints) -> Mask:
        """The rows whose value of `key` is also found on one of `nodes`."""
        column = self._column(key)
        found = np.zeros(len(column.code_of), np.bool_)
        found[column.codes[nodes]] = True
        found[0] = False
        return found[column.codes]
