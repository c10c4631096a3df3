"""Starts the programs that the benchmarks share, and drives them with wrk."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from bench.world import CONFIG, World
from tests.support.processes import HTTP, Extender, MissingProgram, Process, free_port, program, status_of, write_yaml

HERE = Path(__file__).parent
VARIETY = 256  # different requests that wrk cycles through
REPLY_STARTS = {"filter": '"NodeNames":["node-', "prioritize": '[{"Host":"node-'}


class Load(NamedTuple):
    rate: float
    median_ms: float
    p99_ms: float
    worst_ms: float


class Rig(ExitStack):
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        super().__init__()
        self.folder, self.say = folder, say

    def nested(self) -> "Rig":
        return Rig(self.folder, self.say)

    def _serve(self, command: list[Any], *arguments: object) -> Process:
        port = free_port()
        process = self.enter_context(Process(self.folder, [*command, port, *arguments]))
        process.url = f"http://127.0.0.1:{port}"
        return process.wait_for(lambda: status_of(f"{process.url}/"))

    def go_baseline(self) -> Process:
        binary = self.folder / "passthrough"
        if not binary.exists():
            subprocess.run([program("go"), "build", "-o", binary, HERE / "baselines/passthrough.go"], check=True)
        return self._serve([binary])

    def read_only_baseline(self) -> str:
        return self._serve([sys.executable, HERE / "baselines/read_only.py"]).url

    def scripted_api(self, world: World) -> str:
        return self._serve([sys.executable, "-m", "bench.scripted_api"], world.nodes, world.pods, world.replicas).url

    def extender(self, api: str, **environment: str) -> Extender:
        kubeconfig = {
            "clusters": [{"name": "bench", "cluster": {"server": api}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
            "current-context": "bench",
        }
        file = write_yaml(self.folder / "kubeconfig", kubeconfig)
        return self.enter_context(Extender(self.folder, "--kubeconfig", file, config=CONFIG, **environment)).ready(300)

    def requests(self, world: World) -> Path:
        file = self.folder / f"requests-{world.nodes}"
        file.write_bytes(b"\n".join(orjson.dumps(world.request(number)) for number in range(VARIETY)))
        return file


def control(api: str, **orders: float) -> dict[str, float]:
    return dict(HTTP.request("POST", f"{api}/control", json=orders).json())


def resident_mb(process: Process, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) * 1024 / 1e6


def cpu_seconds(process: Process) -> float:
    """Of all its threads, those that have ended included."""
    user, system = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wrk(url: str, requests: Path, expected: str, during: Callable[[], object]) -> Load:
    """One connection, as kube-scheduler asks about one pod at a time. It runs for as long as `during` does."""
    if not shutil.which("wrk"):
        raise MissingProgram("wrk is not on PATH; install your system's package of it")
    command = [
        "stdbuf",
        "-oL",
        "wrk",
        "-t1",
        "-c1",
        "-d1h",
        "--timeout=10s",
        "-s",
        HERE / "requests.lua",
        url,
        "--",
        requests,
        expected,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout and process.stdout.readline().startswith("Running")
            during()
        finally:
            process.send_signal(signal.SIGINT)
        *figures, failed = process.stdout.read().splitlines()[-1].split()
    assert failed == "0", f"{failed} wrong replies from {url}"
    return Load(*map(float, figures))
