"""Tables kept as one NumPy array a field, so that kernels can read them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def grown(column: NDArray[Any], rows: int, fill: float = 0) -> NDArray[Any]:
    bigger = np.full((rows, *column.shape[1:]), fill, column.dtype)
    bigger[: len(column)] = column
    return bigger


def grow_columns(table: object, rows: int) -> None:
    """Lengthen every array attribute of `table`, with zeros."""
    for name, column in vars(table).items():
        if isinstance(column, np.ndarray):
            setattr(table, name, grown(column, rows))
