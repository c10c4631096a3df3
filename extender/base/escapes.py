"""Names and messages come from other people, and must not command the terminal that shows them."""

import logging
import re

# Control characters but the tab, line separators, the controls of writing direction, and halves of surrogate pairs.
_UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, *, keep: str = "") -> str:
    """Spells those characters as JSON does, so JSON keeps its meaning. Text of many lines keeps "\\n"."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else f"\\u{ord(found[0]):04x}", text)


class LogFormatter(logging.Formatter):
    """A message is one line. Only a traceback has more."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record), keep="\n")


def log_to_stderr(layout: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(layout))
    logging.basicConfig(handlers=[handler], force=True)
