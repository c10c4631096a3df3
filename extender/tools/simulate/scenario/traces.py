"""Recorded usage, from a CSV file with a row for each trace and minute."""

import csv
import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from extender.base.documents import reading
from extender.base.jit import Floats
from extender.base.tables import GAPS, Lines, header_in, number_in

COLUMNS = ("trace", "minute", "cpu_percent", "memory_percent")
MAX_POINTS = 10_000_000  # traces × distinct minutes

_TOTALS = {"total", "totals", "grand total", "subtotal", "sum", "average"}

_Points = dict[str, dict[float, tuple[float | None, float | None]]]  # None is a gap


def _number(text: str, column: str, delimiter: str) -> float:
    # Where semicolons are the custom, so are decimal commas, and either mark may group thousands of minutes.
    may_be_grouped = column == "minute" if delimiter == ";" else "," in text
    return number_in(text.removesuffix("%").strip(), column, may_be_grouped=may_be_grouped)


def _reading(text: str, column: str, delimiter: str) -> float | None:
    return None if text.lower() in GAPS else _number(text, column, delimiter)


def _points(lines: Lines) -> _Points:
    delimiter, header = header_in(lines, {name: name for name in COLUMNS}, COLUMNS)
    places = [header.index(column) for column in COLUMNS]
    points: _Points = {}
    for count, row in enumerate(lines.rows(delimiter)):
        try:
            if count == MAX_POINTS:
                raise ValueError(f"more than the limit of {MAX_POINTS:,} rows")
            if len(row) <= max(places) or "".join(row[len(header) :]).strip():
                raise ValueError(f"expected {len(header)} values, got {len(row)}")
            name, when, cpu, memory = (row[place].strip() for place in places)
            if when.lower() == "minute":  # the header again, where files were joined
                continue
            if not name:
                raise ValueError("trace: expected a name in every row")
            if name.lower() in _TOTALS:
                raise ValueError("this looks like a spreadsheet's total, not a trace; remove it or rename it")
            minute = _number(when, "minute", delimiter)
            point = _reading(cpu, "cpu_percent", delimiter), _reading(memory, "memory_percent", delimiter)
            if points.setdefault(name, {}).setdefault(minute, point) != point:
                raise ValueError(f"the trace {name!r:.40} has two different rows for minute {minute:g}")
        except ValueError as error:
            raise ValueError(f"line {lines.number}: {error}") from None
    if not points:
        raise ValueError("expected at least one row under the header")
    return points


class Traces:
    """Each value holds until the next, through any gap, and the whole recording repeats."""

    def __init__(self, points: _Points) -> None:
        self.names = sorted(points)
        minutes = np.array(sorted({minute for trace in points.values() for minute in trace}))
        if len(minutes) * len(points) > MAX_POINTS:
            raise ValueError(f"traces × distinct minutes is more than the limit of {MAX_POINTS:,}")
        self._seconds = (minutes - minutes[0]) * 60
        self._length = 2 * self._seconds[-1] - self._seconds[-2] if len(minutes) > 1 else math.inf
        self._shares = np.empty((len(minutes), len(points), 2))
        for index, name in enumerate(self.names):
            for resource, column in enumerate(COLUMNS[2:]):
                read = [(minute, one[resource]) for minute, one in points[name].items() if one[resource] is not None]
                if not read:
                    raise ValueError(f"the trace {name!r:.40} has no value for {column}")
                own, percents = np.array(sorted(read)).T
                latest = np.maximum(np.searchsorted(own, minutes, side="right") - 1, 0)
                self._shares[:, index, resource] = percents[latest] / 100

    def at(self, seconds: float) -> Floats:
        shares: Floats = self._shares[np.searchsorted(self._seconds, seconds % self._length, side="right") - 1]
        return shares


def read_traces(path: Path) -> Traces:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rt", encoding="utf-8-sig", newline="") as file:
        try:
            return Traces(_points(Lines(file)))
        except (EOFError, zlib.error, csv.Error) as error:
            raise ValueError(error) from None
