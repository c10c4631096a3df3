"""Prices by instance type, from a CSV or TSV file."""

import csv
import io
import json
import re
from itertools import product
from pathlib import Path

from extender.base.documents import read_bytes, reading
from extender.base.tables import GAPS, Lines, header_in, number_in
from extender.features.prices.config import PricesConfig

_TYPE, _PRICE, _SPOT_PRICE = "instance_type", "price", "spot_price"
_CURRENCY = r"(?:US|CA|AU|R)?\$|[€£¥₹₩]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL"
_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£"}
_A_PRICE = "", "price", "cost", "rate"
_AN_HOUR = "", "hourly", "per hour", "hour", "hr", "h"
_TITLES = {
    **dict.fromkeys(
        ("instance type", "instance name", "instance", "type", "machine type", "vm size", "api name", "sku"), _TYPE
    ),
    **{
        " ".join(words): column
        for kind, column in (("", _PRICE), ("on demand", _PRICE), ("spot", _SPOT_PRICE), ("spot minimum", _SPOT_PRICE))
        for words in product(("", "linux", "hourly"), [kind], ("", "hourly"), _A_PRICE, _AN_HOUR, ("", "usd"))
        if kind or words[3]
    },
}
_CELL = re.compile(
    rf"({_CURRENCY})?\s*(.*?)\s*({_CURRENCY})?\s*(?:hourly|(?:per |/ ?)(?:hour|hr|h))?", re.IGNORECASE | re.DOTALL
)
_MOST_BYTES = 2**24


class _PriceList:
    def __init__(self, delimiter: str, header: list[str]) -> None:
        self._delimiter, self._header = delimiter, header
        self.prices: dict[str, dict[str, float]] = {_PRICE: {}, _SPOT_PRICE: {}}
        self.currency = ""

    def add(self, row: list[str]) -> None:
        cells = {column: cell.strip() for column, cell in zip(self._header, row, strict=False) if column}
        name = cells.pop(_TYPE, "").lower()
        if row[0].lstrip().startswith("#") or name.replace("_", " ") in _TITLES:  # the header again, in joined files
            return
        if "".join(row[len(self._header) :]).strip():
            raise ValueError(f"expected {len(self._header)} values, got {len(row)}; quote a price that has a comma")
        if not re.fullmatch(r"[a-z0-9][-a-z0-9_.]*", name):
            raise ValueError(f"{_TYPE}: expected one as in a node's label, such as m5.large, got {name!r:.60}")
        if not any(cells.values()):
            raise ValueError(f"{_PRICE}: expected one for {name:.60}, or n/a")
        for column, cell in cells.items():
            if cell.lower() not in (*GAPS, "unavailable"):
                price = self._price(cell, column)
                if self.prices[column].setdefault(name, price) != price:
                    raise ValueError(f"{name:.60} has another {column} above; keep one region and operating system")

    def _price(self, cell: str, column: str) -> float:
        parts = _CELL.fullmatch(cell[:100])
        assert parts
        before, number, after = parts.groups()
        if sign := (before or after or "").upper():
            sign = _SIGNS.get(sign, sign)
            if self.currency not in ("", sign):
                raise ValueError(f"{column}: this is in {sign}, and those above are in {self.currency}")
            self.currency = sign
        return number_in(number, column, may_be_grouped="," in number and self._delimiter != ";")


def _read(lines: Lines) -> _PriceList:
    try:
        delimiter, header = header_in(lines, _TITLES, (_TYPE, _PRICE))
    except csv.Error as error:
        raise ValueError(f"line {lines.number}: {error}") from None
    found = _PriceList(delimiter, header)
    try:
        for row in lines.rows(delimiter):
            found.add(row)
        if not any(found.prices.values()):
            raise ValueError("expected at least one price under the header")
    except (ValueError, csv.Error) as error:
        raise ValueError(f"line {lines.number}: {error}") from None
    return found


def with_price_list(config: PricesConfig, path: Path) -> PricesConfig:
    """The file's prices win over the config's. Raises InputError."""
    with reading(path):
        source = read_bytes(path, _MOST_BYTES)
        found = _read(Lines(io.StringIO(source.decode(json.detect_encoding(source), "replace"), newline="")))
    changes = {
        "instance_types": config.instance_types | found.prices[_PRICE],
        "spot_instance_types": config.spot_instance_types | found.prices[_SPOT_PRICE],
        "currency": found.currency or config.currency,
    }
    return config.model_copy(update=changes)
