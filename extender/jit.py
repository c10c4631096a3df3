"""The one place that turns a function into a numba kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

unsigned = np.uint64  # as an index, it spares the test for counting from the end

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first call, with every index checked, and keep the machine code on disk."""
    options = {"boundscheck": True, "error_model": "numpy"}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba found no writable folder, so each start compiles afresh
        return cast(F, numba.njit(**options)(function))
