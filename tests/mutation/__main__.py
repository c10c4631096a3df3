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
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import Phase, settings

import extender
from extender.features.registry import FEATURES
from tests.mutation.mutants import mutants_of

PACKAGES = "extender.scheduling", "extender.moves", "extender.state.reservations"
EQUIVALENT = Path(__file__).with_name("equivalent")  # mutants that change only speed or wording, each under its reason
_TEST_SECONDS, _HANG_SECONDS = 3, 30  # for each mutant
_items = []  # the tests, where forks find them


def _modules():
    everything = [one.name for one in pkgutil.walk_packages(extender.__path__, "extender.")]
    rules = {rule.__module__ for feature in FEATURES for rule in feature.rules}
    return [importlib.import_module(name) for name in everything if name.startswith(PACKAGES) or name in rules]


def _passes(item):
    return not any(report.failed for report in runtestprotocol(item, log=False))


def _trace(index):
    """The functions that a test calls, their files, and how long it takes."""
    item, called, started = _items[index], set(), time.process_time()
    sys.settrace(lambda frame, *_: called.add(frame.f_code))
    is_green = _passes(item)
    sys.settrace(None)
    assert is_green, f"{item.nodeid} fails with no mutant"
    ours = {(code.co_filename, code.co_qualname) for code in called if "/extender/" in code.co_filename}
    return ours | {file for file, _ in ours}, time.process_time() - started


def _coverage():
    """In other processes, as a test that has run once may fail the second time, and so seem to kill a mutant."""
    callers, seconds = defaultdict(list), []
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        for index, (keys, spent) in enumerate(pool.map(_trace, range(len(_items)))):
            seconds.append(spent)
            for key in keys:
                callers[key].append(index)
    return callers, seconds


def _try(mutant, items):
    try:
        mutant.apply()
    except Exception as error:  # it counts as a survivor, or it would pass for killed
        print(f"cannot apply {mutant}: {error!r}", file=sys.__stderr__)
        os._exit(0)
    signal.alarm(_HANG_SECONDS)
    os._exit(0 if all(map(_passes, items)) else 1)


class Mutating:
    def __init__(self, wanted):
        self.mutants = [one for module in _modules() for one in mutants_of(module) if wanted in str(one)]
        self.survivors = []

    def pytest_configure(self):
        settings.register_profile("no shrinking", settings(), phases=[Phase.explicit, Phase.generate])
        settings.load_profile("no shrinking")

    def _tests_for(self, mutant, callers, seconds):
        """A kernel is not traced, so any test that calls its module may reach it."""
        file, name = mutant.module.__file__, mutant.module.__name__.rpartition(".")[2]
        found = callers[file if hasattr(mutant.function, "py_func") else (file, ".".join(mutant.path))]
        is_near = {index: name in _items[index].path.name for index in found}
        spent = 0
        for index in sorted(found, key=lambda index: (not is_near[index], seconds[index])):
            if spent < _TEST_SECONDS or is_near[index]:
                spent += seconds[index]
                yield _items[index]

    def pytest_runtestloop(self, session):
        _items[:] = session.items
        callers, seconds = _coverage()
        running, waiting = {}, list(self.mutants)
        while running or waiting:
            while waiting and len(running) < multiprocessing.cpu_count():
                tests = list(self._tests_for(mutant := waiting.pop(), callers, seconds))
                running[os.fork() or _try(mutant, tests)] = mutant
            pid, status = os.wait()
            if (mutant := running.pop(pid, None)) and status == 0:
                self.survivors.append(str(mutant))
        return True


def main(wanted="", tests="tests/unit"):
    mutating = Mutating(wanted)
    if pytest.main(["-q", "-m", "not slow", tests], plugins=[mutating]) != 0:
        sys.exit("the tests could not be run")
    real = sorted(
        set(mutating.survivors) - {line for file in EQUIVALENT.iterdir() for line in file.read_text().splitlines()}
    )
    print(*real, sep="\n")
    print(f"{len(mutating.mutants)} mutants; {len(mutating.survivors)} survived, of which {len(real)} need a test")
    sys.exit(bool(real))


main(*sys.argv[1:])
