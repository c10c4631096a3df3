"""Reads CSV and TSV files as spreadsheets save them, and writes cells that a spreadsheet takes for text."""

import csv
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import IO

from extender.base.documents import MAX_FILE_BYTES
from extender.base.escapes import printable

GAPS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_MAX_ROW_BYTES = 2**17
_MAX_LINES = 20_000_000
_MOST_TITLE_LINES = 20
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


class Lines(Iterator[str]):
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


def _plain(title: str) -> str:
    """`CPU (%)`, `cpu percent` and `cpuPercent` are all one."""
    return re.sub(r"[\W_]", "", title.lower().replace("%", "percent"))


def header_in(lines: Iterator[str], columns: Mapping[str, str], required: Collection[str]) -> tuple[str, list[str]]:
    """Its delimiter, and the column that each title stands for. The lines above it are dropped."""
    wanted, nearest = {_plain(title): name for title, name in columns.items()}, list(required)
    for number, line in enumerate(islice(lines, _MOST_TITLE_LINES + 1), 1):
        for delimiter in ",;\t|":
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = [wanted.get(_plain(title), "") for title in titles]
            if not (missing := [name for name in required if name not in header]):
                if repeated := [name for name in header if name and header.count(name) > 1]:
                    raise ValueError(f"line {number}: the column {repeated[0]} appears twice")
                return delimiter, header
            nearest = min(nearest, missing, key=len)
    raise ValueError(f"line 1: expected a header with the columns {', '.join(required)}; found no {', '.join(nearest)}")


def number_in(text: str, column: str, *, may_be_grouped: bool) -> float:
    """With a decimal point or a decimal comma."""
    if may_be_grouped and _GROUPED.fullmatch(text):
        whole, fraction = text[:-4], text[-3:]
        raise ValueError(f"{column}: {text!r} is ambiguous; write {whole}{fraction} or {whole}.{fraction}0")
    with suppress(ValueError):
        if 0 <= (value := float(text.replace(",", "."))) < math.inf:
            return value
    raise ValueError(f"{column}: expected a number from 0 up, such as 12.5, got {text!r:.40}")


def as_text(cell: str) -> str:
    """So that no spreadsheet runs it as a formula."""
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)
