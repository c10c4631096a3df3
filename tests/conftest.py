import os

import pytest
from hypothesis import HealthCheck, settings

import extender.app.cli
import extender.tools.simulate.compare  # noqa: F401
from extender.base.jit import compile_kernels
from tests.support.processes import MissingProgram, program

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    # Once, before the workers and the servers that they start all want to. After it, a kernel that is called
    # with other types than it declares fails the test.
    compile_kernels()


@pytest.fixture(scope="session")
def need():
    """Finds a program, or skips the test. In CI nothing may be skipped."""

    def find(name):
        try:
            return program(name)
        except MissingProgram as error:
            return (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))

    return find
