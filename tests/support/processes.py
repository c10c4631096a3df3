"""Finds or installs the programs that tests and benchmarks need, and runs them on loopback."""

import fcntl
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import urllib3
import yaml

from tests.support.forked import Forked

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
FIRST_RELEASE, LAST_RELEASE = (ROOT / "tests/fixtures" / version for version in ("0.1.0", "0.2.0"))
KUBERNETES_SERVERS = ("kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubelet", "kube-proxy")
PACKAGES = {
    "etcd": "etcd",
    **dict.fromkeys(KUBERNETES_SERVERS, "kubernetes-server=1.34"),
    "kubectl": "kubernetes-client=1.34",
    "helm": "kubernetes-helm",
    "prometheus": "prometheus",
    "go": "go-nocgo",
    "actionlint": "actionlint",
}
EXTENDER = sys.executable, "-m", "extender"
HTTP = urllib3.PoolManager(maxsize=16, retries=False, timeout=30)


class MissingProgram(Exception):
    pass


def program(name):
    """From PATH, or else from conda-forge. If TEST_KUBERNETES names a version, its servers never come from PATH."""
    if name in KUBERNETES_SERVERS and (version := os.environ.get("TEST_KUBERNETES")):
        return installed(name, f"kubernetes-server={version}", f"kubernetes-server-{version}")
    return shutil.which(name) or installed(name, PACKAGES[name], PACKAGES[name].partition("=")[0])


def installed(name, package, folder):
    """A program of a conda-forge package, which is put into this folder of .tools the first time."""
    prefix = TOOLS / folder
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / name).exists():
            installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if installer is None:
                raise MissingProgram(f"{name} is missing, and there is no micromamba, mamba or conda to install it")
            channel = ["--override-channels", "-c", "conda-forge"]
            subprocess.run([installer, "create", "-y", "-q", "-p", prefix, *channel, package], check=True)
    return str(prefix / "bin" / name)


def free_port():
    """Below the range of outgoing connections, so that none takes it before it is used."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def until(check, seconds=40, what="", pause=0.1):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds}s: {what() if callable(what) else what}"
        time.sleep(pause)
    return value


def status_of(url, pool=HTTP):
    try:
        return pool.request("GET", url).status
    except urllib3.exceptions.HTTPError:
        return None


def write_yaml(path, *documents):
    path.write_text(yaml.safe_dump_all(documents))
    return path


def extender_command(*arguments, check=True, forked=True):
    arguments = [str(one) for one in arguments]
    if forked:
        with NamedTemporaryFile("r") as stdout, NamedTemporaryFile("r") as stderr:
            status = Forked(arguments, dict(os.environ), stdout.name, stderr.name).wait(300)
            result = subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())
    else:
        result = subprocess.run([*EXTENDER, *arguments], capture_output=True, text=True, timeout=300)
    assert not check or result.returncode == 0, result.stderr
    return result


class Process:
    def __init__(self, folder, command, **environment):
        self.command = [str(part) for part in command]
        self.environment = os.environ | environment
        self.log_file = folder / f"{Path(self.command[0]).name}-{time.monotonic_ns()}.log"
        self.start()

    def start(self):
        with self.log_file.open("ab") as log:
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.environment)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    @contextmanager
    def paused(self):
        self.popen.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.popen.send_signal(signal.SIGCONT)

    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for(self, check, seconds=120):
        until(lambda: self.popen.poll() is not None or check(), seconds, lambda: self.log()[-3000:])
        assert self.popen.poll() is None, self.log()[-3000:]
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Extender(Process):
    def __init__(self, folder, *arguments, config=None, command=EXTENDER, **environment):
        self.port, status_port = free_port(), free_port()
        self.url, self.status_url = f"http://127.0.0.1:{self.port}", f"http://127.0.0.1:{status_port}"
        if config:
            arguments += ("--config", write_yaml(folder / f"extender-{self.port}.yaml", config))
        addresses = ["--listen", f"127.0.0.1:{self.port}", "--status-listen", f"127.0.0.1:{status_port}"]
        super().__init__(
            folder, [*command, *(() if "serve" in command else ["serve"]), *arguments, *addresses], **environment
        )

    def is_ready(self):
        return status_of(f"{self.status_url}/readyz") == 200

    def ready(self, seconds=120):
        return self.wait_for(self.is_ready, seconds)

    def post(self, verb, body):
        return HTTP.request("POST", f"{self.url}/{verb}", json=body)

    def metric(self, series):
        lines = HTTP.request("GET", f"{self.status_url}/metrics").data.decode().splitlines()
        return sum(float(line.rpartition(" ")[2]) for line in lines if line.startswith(series))


class ForkedExtender(Extender):
    """Not for a test of how the program starts, nor for a benchmark."""

    def start(self):
        self.log_file.touch()
        self.popen = Forked(self.command[len(EXTENDER) :], self.environment, self.log_file, self.log_file)
