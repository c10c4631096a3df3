"""Kernels are never stale, and never compiled while a pod waits."""

import os
import subprocess
import sys

import numpy as np
import pytest

from extender.base.jit import KERNELS
from extender.scheduling.status import mildest
from tests.support.processes import ROOT

pytestmark = pytest.mark.slow

PROGRAM = """
from constants import Colour, LIMIT, helper
from extender.base.jit import kernel

@kernel
def answer() -> int:
    return Colour.RED.value * 100 + LIMIT * 10 + helper()

print(answer(), len(answer.stats.cache_hits))
"""
CONSTANTS = """
from enum import IntEnum
from extender.base.jit import kernel

Colour = IntEnum("Colour", {!r})
LIMIT = {}

@kernel
def helper() -> int:
    return {}
"""


def test_a_cached_kernel_follows_every_change_in_another_file(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(*values):
        (tmp_path / "constants.py").write_text(CONSTANTS.format(*values))
        environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, tmp_path / "program.py"], env=environment, text=True).split()

    assert [run("RED", 1, 1), run("RED", 1, 1)] == [["111", "0"], ["111", "1"]]
    assert [run("NEW RED", 1, 1)[0], run("RED", 2, 1)[0], run("RED", 1, 2)[0]] == ["211", "121", "112"]


def test_the_service_has_every_kernel_outside_the_simulator_before_it_compiles_them():
    program = "import extender.app.service, extender.base.jit as jit;"
    program += "print(*(one.py_func.__qualname__ for one in jit.KERNELS))"
    known = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(known) == {one.py_func.__qualname__ for one in KERNELS if ".tools." not in one.py_func.__module__}


def test_once_compiled_no_kernel_can_compile_again():
    assert all(one.signatures for one in KERNELS)
    with pytest.raises(TypeError, match="No matching definition"):
        mildest(np.zeros(1, np.int16))
