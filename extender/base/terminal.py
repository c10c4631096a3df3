"""Where the tools print for a person."""

import io
from typing import Any

from rich.console import Console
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
