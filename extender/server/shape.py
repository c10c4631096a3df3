"""The shape of a large JSON text, found before a parser spends a Python object on each of its values."""

from typing import Annotated

import numba
import numpy as np
from numpy.typing import NDArray

from extender.base.jit import kernel

Text = Annotated[NDArray[np.uint8], numba.types.Array(numba.uint8, 1, "C", readonly=True)]

_QUOTE, _BACKSLASH, _COMMA, _OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b'"\\,[]{}'
_DEPTH = 64


@kernel
def _count(text: Text) -> tuple[int, int]:
    entries = np.zeros(_DEPTH, np.int64)
    depth = widest = total = 0
    in_string = is_escaped = False
    for byte in text:
        if in_string:
            in_string = is_escaped or byte != _QUOTE
            is_escaped = byte == _BACKSLASH and not is_escaped
        elif byte == _QUOTE:
            in_string = True
        elif byte == _OPEN_ARRAY or byte == _OPEN_OBJECT:  # noqa: SIM109
            depth, total = depth + 1, total + 1
            if depth < _DEPTH:
                entries[depth] = 1
        elif byte == _CLOSE_ARRAY or byte == _CLOSE_OBJECT:  # noqa: SIM109
            depth = max(depth - 1, 0)
        elif byte == _COMMA:
            level, total = min(depth, _DEPTH - 1), total + 1
            entries[level] += 1
            widest = max(widest, entries[level])
    return widest, total


def shape_of(text: bytes | memoryview) -> tuple[int, int]:
    """The most entries in one array or object, and about how many values there are in all."""
    return _count(np.frombuffer(text, np.uint8))
