"""Recorded usage, from a CSV file with a row for each trace and minute."""

import csv
import gzip
import math
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from extender.documents import InputError
from extender.jit import Floats

COLUMNS = ("trace", "minute", "cpu_percent", "memory_percent")
MAX_POINTS = 10_000_000  # traces × distinct minutes

_Points = dict[str, dict[float, tuple[float, float]]]


def _number(text: str, column: str) -> float:
    try:
        if 0 <= (value := float(text.strip().removesuffix("%"))) < math.inf:
            return value
    except ValueError:
        pass
    raise ValueError(f"{column}: expected a number from 0 up, such as 12.5, got {text!r:.40}")


def _points(lines: Iterator[str]) -> _Points:
    first = next(lines, "")
    reader = csv.reader(chain([first], lines), delimiter=max(",;\t", key=first.count), skipinitialspace=True)
    rows = (row for row in reader if any(cell.strip() for cell in row))
    header = [name.strip().lower() for name in next(rows, [])]
    if not all(header.count(column) == 1 for column in COLUMNS):
        raise ValueError(f"expected a first line with the columns {', '.join(COLUMNS)}, got {header!r:.100}")
    places = [header.index(column) for column in COLUMNS]
    points: _Points = {}
    for count, row in enumerate(rows):
        try:
            if count == MAX_POINTS:
                raise ValueError(f"more than the limit of {MAX_POINTS:,} rows")
            if len(row) <= max(places) or any(cell.strip() for cell in row[len(header) :]):
                raise ValueError(f"expected {len(header)} values, got {len(row)}")
            name = row[places[0]].strip()
            if name.lower() in ("total", "grand total", "sum"):
                raise ValueError("this looks like a spreadsheet's total, not a trace; remove it or rename it")
            minute, cpu, memory = (_number(row[place], header[place]) for place in places[1:])
            if points.setdefault(name, {}).setdefault(minute, (cpu, memory)) != (cpu, memory):
                raise ValueError(f"the trace {name!r:.40} has two different rows for minute {minute:g}")
        except ValueError as error:
            raise ValueError(f"line {reader.line_num}: {error}") from None
    if not points:
        raise ValueError("expected at least one row under the header")
    return points


class Traces:
    """Each value holds until the next, and the whole recording repeats."""

    def __init__(self, points: _Points) -> None:
        self.names = sorted(points)
        minutes = np.array(sorted({minute for trace in points.values() for minute in trace}))
        if len(minutes) * len(points) > MAX_POINTS:
            raise ValueError(f"traces × distinct minutes is more than the limit of {MAX_POINTS:,}")
        self._seconds = (minutes - minutes[0]) * 60
        self._length = 2 * self._seconds[-1] - self._seconds[-2] if len(minutes) > 1 else math.inf
        self._shares = np.empty((len(minutes), len(points), 2))
        for index, name in enumerate(self.names):
            own = sorted(points[name])
            latest = np.maximum(np.searchsorted(own, minutes, side="right") - 1, 0)
            self._shares[:, index] = np.array([points[name][minute] for minute in own])[latest] / 100

    def at(self, seconds: float) -> Floats:
        shares: Floats = self._shares[np.searchsorted(self._seconds, seconds % self._length, side="right") - 1]
        return shares


def read_traces(path: Path) -> Traces:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", newline=""
        ) as file:
            return Traces(_points(file))
    except UnicodeDecodeError:
        raise InputError(f"{path}: expected text in UTF-8") from None
    except (OSError, EOFError, zlib.error, csv.Error, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
