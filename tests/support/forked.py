"""Runs the `extender` command in a fork of a process that has loaded it, as loading takes longer than most tests."""

import multiprocessing
import os
import sys

_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(["tests.support.preloaded"])


class Forked:
    """The part of subprocess.Popen that the tests use."""

    def __init__(self, arguments, environment, stdout, stderr):
        self._process = _FORK_SERVER.Process(target=_run, args=(arguments, environment, stdout, stderr))
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=None):
        self._process.join(seconds)
        if self.poll() is None:
            self.kill()
            raise TimeoutError(f"still running after {seconds}s")
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _run(arguments, environment, stdout, stderr):
    from extender.app.cli import main

    for path, stream in ((stdout, sys.stdout), (stderr, sys.stderr)):
        with open(path, "ab") as file:
            os.dup2(file.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["extender", *arguments]
    main()
