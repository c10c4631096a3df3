"""Recorded usage, from a CSV file with a row for each trace and minute."""

import csv
import gzip
import math
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from extender.base.documents import MAX_FILE_BYTES, reading
from extender.base.jit import Floats

COLUMNS = ("trace", "minute", "cpu_percent", "memory_percent")
MAX_POINTS = 10_000_000  # traces × distinct minutes

_MAX_ROW_BYTES = 2**17
_MAX_LINES = 2 * MAX_POINTS  # some programs end each row twice
_MOST_TITLE_LINES = 20
_GAPS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_TOTALS = {"total", "totals", "grand total", "subtotal", "sum", "average"}
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

_Points = dict[str, dict[float, tuple[float | None, float | None]]]  # None is a gap


class _Lines(Iterator[str]):
    """Of a file that may be packed, or a pipe, so the limits count what comes out."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._size = file, 0
        self.number = self.row_size = 0  # a row may have many lines, so only its reader knows where it ends

    def __next__(self) -> str:
        if not (line := self._file.readline(_MAX_ROW_BYTES + 1)):
            raise StopIteration
        self.number, self._size, self.row_size = self.number + 1, self._size + len(line), self.row_size + len(line)
        if self.row_size > _MAX_ROW_BYTES:
            raise ValueError(f"line {self.number}: the row is longer than the limit of {_MAX_ROW_BYTES // 2**10} KiB")
        if self._size > MAX_FILE_BYTES or self.number > _MAX_LINES:
            raise ValueError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB or {_MAX_LINES:,} lines")
        return line

    def rows(self, delimiter: str) -> Iterator[list[str]]:
        """Those that are not blank."""
        for row in csv.reader(self, delimiter=delimiter, skipinitialspace=True):
            self.row_size = 0
            if "".join(row).strip():
                yield row


def _column(title: str) -> str:
    """`CPU (%)`, `cpu percent` and `cpuPercent` are all one."""
    return re.sub(r"[\W_]", "", title.lower().replace("%", "percent"))


def _header(lines: Iterator[str]) -> tuple[str, list[str]]:
    """Its delimiter and its titles. The lines above it are dropped."""
    wanted, nearest = {_column(name): name for name in COLUMNS}, list(COLUMNS)
    for number, line in enumerate(islice(lines, _MOST_TITLE_LINES + 1), 1):
        for delimiter in ",;\t|":
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [wanted.get(_column(title), "") for title in titles]
            if not (missing := [name for name in COLUMNS if name not in header]):
                if repeated := [name for name in COLUMNS if header.count(name) > 1]:
                    raise ValueError(f"line {number}: the column {repeated[0]} appears twice")
                return delimiter, header
            nearest = min(nearest, missing, key=len)
    raise ValueError(f"expected a header with the columns {', '.join(COLUMNS)}; found no {', '.join(nearest)}")


def _number(text: str, column: str, delimiter: str) -> float:
    plain = text.removesuffix("%").strip()
    # Where semicolons are the custom, so are decimal commas, and either mark may group thousands of minutes.
    may_be_grouped = column == "minute" if delimiter == ";" else "," in plain
    if may_be_grouped and _GROUPED.fullmatch(plain):
        whole, fraction = plain[:-4], plain[-3:]
        raise ValueError(f"{column}: {text!r} is ambiguous; write {whole}{fraction} or {whole}.{fraction}0")
    with suppress(ValueError):
        if 0 <= (value := float(plain.replace(",", "."))) < math.inf:
            return value
    raise ValueError(f"{column}: expected a number from 0 up, such as 12.5, got {text!r:.40}")


def _reading(text: str, column: str, delimiter: str) -> float | None:
    return None if text.lower() in _GAPS else _number(text, column, delimiter)


def _points(lines: _Lines) -> _Points:
    delimiter, header = _header(lines)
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
            return Traces(_points(_Lines(file)))
        except (EOFError, zlib.error, csv.Error) as error:
            raise ValueError(error) from None
