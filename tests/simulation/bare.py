"""For the tests of one background task: the API server alone."""

from contextlib import contextmanager
from random import Random

from tests.simulation.api import Api, Faults, Link
from tests.simulation.clock import Loop, Process


@contextmanager
def bare_api():
    with Loop().running() as loop:
        api = Api(loop)
        api.processes = []
        yield api
        for process in api.processes:
            process.kill()
        loop.run_for(60)


def connect(api):
    api.processes.append(process := Process(api.loop))
    return process, Link(api, process, Faults(api.loop, Random(1)))
