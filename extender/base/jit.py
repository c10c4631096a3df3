"""The one place that turns a function into a numba kernel, and the array types that kernels take."""

import builtins
import dis
import hashlib
import importlib
import inspect
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumType
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CodeType, ModuleType
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from numpy.typing import NDArray

Ints = Annotated[NDArray[np.int64], numba.int64[::1]]
Floats = Annotated[NDArray[np.float64], numba.float64[::1]]
Mask = Annotated[NDArray[np.bool_], numba.bool_[::1]]
Bytes = Annotated[NDArray[np.uint8], numba.uint8[::1]]
IntTable = Annotated[NDArray[np.int64], numba.int64[:, ::1]]
FloatTable = Annotated[NDArray[np.float64], numba.float64[:, ::1]]
FloatCube = Annotated[NDArray[np.float64], numba.float64[:, :, ::1]]

unsigned = np.uint64  # as an index, it spares the test for counting from the end

F = TypeVar("F", bound=Callable[..., Any])

KERNELS: list[Any] = []

_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.bool_}

_BUILT_IN = Path(__file__).with_name("kernels")  # only in the image, with a folder named after the target
_X86_64_V3 = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")


def kernel(function: F) -> F:
    """Compile on first call, with every index checked, and keep the machine code on disk."""
    # numba freezes global values into the code, but renews its cache only when the kernel's own file changes.
    # It names the cache after the function, so with a digest of those values in the name, none can go stale.
    frozen = repr(list(_frozen_values(function.__code__, function.__globals__)))
    function.__qualname__ += "_" + hashlib.sha256(frozen.encode()).hexdigest()[:12]
    options = {"boundscheck": True, "error_model": "numpy"}
    try:
        KERNELS.append(numba.njit(cache=True, **options)(function))
    except RuntimeError:  # numba found no writable folder, so each start compiles afresh
        KERNELS.append(numba.njit(**options)(function))
    return cast(F, KERNELS[-1])


def compile_kernels() -> None:
    """Compile each kernel for the types that it declares, and for no others from then on."""
    for one in KERNELS:
        parameters = inspect.signature(one.py_func).parameters.values()
        signature = tuple(_numba_type(parameter.annotation) for parameter in parameters)
        if signature not in one.signatures:
            one.compile(signature)
    for one in KERNELS:
        one.disable_compile()


def build_in(module: str) -> None:
    """Compile a module's kernels into the package, for a whole family of processors. Call it before the import."""
    if target := portable_target():
        _compile_for(target, _BUILT_IN / target)
        importlib.import_module(module)
        compile_kernels()


def portable_target() -> str | None:
    """A target that this processor and most other servers can run. numba's own would fit one model only."""
    if platform.machine() == "aarch64":
        return "generic"
    if platform.machine() == "x86_64" and all(map(get_host_cpu_features().get, _X86_64_V3)):
        return "x86-64-v3"
    return None


def _compile_for(target: str, cache: Path) -> None:
    numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.CACHE_DIR = target, "", str(cache)


def _use_built_in() -> None:
    """numba reads only a cache that it can write to, so it gets a copy. Failing that, it compiles as usual."""
    is_wanted = _BUILT_IN.exists() and numba.config.CACHE_DIR and numba.config.CPU_NAME is None
    if not (is_wanted and (target := portable_target()) and (_BUILT_IN / target).exists()):
        return
    cache = Path(numba.config.CACHE_DIR, target)
    with suppress(OSError):
        if not cache.exists():
            cache.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=cache.parent) as scratch:  # so that a kill leaves no half of a cache
                shutil.copytree(_BUILT_IN / target, Path(scratch, target)).rename(cache)
        _compile_for(target, cache)


def _numba_type(annotation: Any) -> Any:
    if get_origin(annotation) is tuple:
        return numba.types.Tuple([_numba_type(part) for part in get_args(annotation)])
    return get_args(annotation)[1] if get_origin(annotation) is Annotated else _SCALARS[annotation]


def _frozen_values(code: CodeType, names: dict[str, Any]) -> Iterator[object]:
    for instruction in dis.get_instructions(code):
        if isinstance(instruction.argval, CodeType):
            yield from _frozen_values(instruction.argval, names)
        elif instruction.opname == "LOAD_GLOBAL" and not hasattr(builtins, instruction.argval):
            yield _described(names[instruction.argval])


def _described(value: Any) -> object:
    if called := getattr(value, "py_func", None):
        return called.__qualname__, inspect.getsource(called)
    if isinstance(value, EnumType):
        return list(value)
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, ModuleType) and value.__name__.startswith("extender."):
        raise TypeError(f"a kernel must import the names that it takes from {value.__name__}")
    return getattr(value, "__name__", value)


_use_built_in()  # numba fixes its target and its cache when the first kernel is declared
