"""Where the tools print for a person."""

import io
from collections.abc import Iterable
from typing import Any

from rich.console import Console, OverflowMethod
from rich.table import Column, Table
from rich.text import Text

from extender.base.escapes import printable


class Terminal(Console):
    """Shows each string as it is, in a table too. Whoever makes a `Text` must pass its words through `printable`."""

    def __init__(self, width_in_a_pipe: int = 200) -> None:
        super().__init__(markup=False, highlight=False, emoji=False)
        self.width = self.width if self.is_terminal else width_in_a_pipe
        if isinstance(self.file, io.TextIOWrapper):  # its encoding may lack a name's letters
            self.file.reconfigure(errors="backslashreplace")

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text, keep="\n"), **options)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table_of(header: Iterable[str], rows: Iterable[Iterable[object]], overflow: OverflowMethod = "ellipsis") -> Table:
    table = Table(*(Column(title, overflow=overflow) for title in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    return table
