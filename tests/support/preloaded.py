"""What the fork server loads once for all its children."""

import gc

import extender.app.cli  # noqa: F401
from extender.base.jit import compile_kernels

compile_kernels()
gc.collect()
gc.freeze()
