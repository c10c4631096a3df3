"""Runs the quick unit tests against each mutant of the core and the moves, and fails if one survives them.

Each mutant runs in a fork of one pytest session, against the tests that call its function, the nearest first.
"""

import importlib
import multiprocessing
import os
import pkgutil
import signal
import sys
import time
from collections import defaultdict
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import Phase, settings

import extender
from extender.features.registry import FEATURES
from tests.mutation.mutants import mutants_of

PACKAGES = "extender.scheduling", "extender.moves", "extender.state.reservations"
EQUIVALENT = Path(__file__).with_name("equivalent.txt")
_TEST_SECONDS, _HANG_SECONDS = 3, 30  # for each mutant


def _modules():
    everything = [one.name for one in pkgutil.walk_packages(extender.__path__, "extender.")]
    rules = {rule.__module__ for feature in FEATURES for rule in feature.rules}
    return [importlib.import_module(name) for name in everything if name.startswith(PACKAGES) or name in rules]


def _passes(item):
    return not any(report.failed for report in runtestprotocol(item, log=False))


def _trace(items):
    """By function, and by file for kernels, the tests that call it; and how long each takes."""
    callers, seconds = defaultdict(list), {}
    for index, item in enumerate(items):
        called, started = set(), time.process_time()
        sys.settrace(lambda frame, *_, called=called: called.add(frame.f_code))
        is_green = _passes(item)
        sys.settrace(None)
        assert is_green, f"{item.nodeid} fails with no mutant"
        seconds[index] = time.process_time() - started
        ours = [code for code in called if "/extender/" in code.co_filename]
        for key in {(code.co_filename, code.co_qualname) for code in ours} | {code.co_filename for code in ours}:
            callers[key].append(index)
    return callers, seconds


def _try(mutant, items):
    mutant.apply()
    signal.alarm(_HANG_SECONDS)
    os._exit(0 if all(map(_passes, items)) else 1)


class Mutating:
    def __init__(self, wanted):
        self.mutants = [one for module in _modules() for one in mutants_of(module) if wanted in str(one)]
        self.survivors = []

    def pytest_configure(self):
        settings.register_profile("no shrinking", settings(), phases=[Phase.explicit, Phase.generate])
        settings.load_profile("no shrinking")

    def _tests_for(self, mutant, items, callers, seconds):
        file, name = mutant.module.__file__, mutant.module.__name__.rpartition(".")[2]
        found = callers[file if hasattr(mutant.function, "py_func") else (file, ".".join(mutant.path))]
        is_near = {index: name in items[index].path.name or "edges" in items[index].path.name for index in found}
        spent = 0
        for index in sorted(found, key=lambda index: (not is_near[index], seconds[index])):
            if spent < _TEST_SECONDS or is_near[index]:
                spent += seconds[index]
                yield items[index]

    def pytest_runtestloop(self, session):
        callers, seconds = _trace(session.items)
        running, waiting = {}, list(self.mutants)
        while running or waiting:
            while waiting and len(running) < multiprocessing.cpu_count():
                tests = list(self._tests_for(mutant := waiting.pop(), session.items, callers, seconds))
                running[os.fork() or _try(mutant, tests)] = mutant
            pid, status = os.wait()
            if (mutant := running.pop(pid, None)) and status == 0:
                self.survivors.append(str(mutant))
        return True


def main(wanted=""):
    mutating = Mutating(wanted)
    if pytest.main(["-q", "-m", "not slow", "-k", "not simulated_faults", "tests/unit"], plugins=[mutating]) != 0:
        sys.exit("the tests could not be run")
    real = sorted(set(mutating.survivors) - set(EQUIVALENT.read_text().splitlines()))
    print(*real, sep="\n")
    print(f"{len(mutating.mutants)} mutants; {len(mutating.survivors)} survived, of which {len(real)} need a test")
    sys.exit(bool(real))


main(*sys.argv[1:])
