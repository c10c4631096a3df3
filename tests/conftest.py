import os

import pytest
from hypothesis import HealthCheck, settings

from extender.server.warm_up import compile_kernels
from tests.support.processes import MissingProgram, program

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    compile_kernels()  # once, before the workers and the servers that they start all want to


@pytest.fixture(scope="session")
def need():
    """Finds a program, or skips the test. In CI nothing may be skipped."""

    def find(name):
        try:
            return program(name)
        except MissingProgram as error:
            return (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))

    return find
