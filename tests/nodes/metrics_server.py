"""The real metrics-server. It runs beside the API server, and reads the kubelets from there."""

import os
import shutil
import subprocess

from tests.nodes.cache import cached
from tests.support.processes import MissingProgram, Process, free_port, program, status_of
from tests.support.servers import metrics_api_objects

MODULE = "sigs.k8s.io/metrics-server/cmd/metrics-server@v0.8.1"


def metrics_server():
    return shutil.which("metrics-server") or cached("metrics-server", [MODULE], _install) / "metrics-server"


def _install(folder):
    environment = os.environ | {"GOBIN": str(folder), "CGO_ENABLED": "0"}
    if subprocess.run([program("go"), "install", MODULE], env=environment).returncode:
        raise MissingProgram(
            f"Go could not build {MODULE}. Let it reach a module proxy, or put metrics-server on PATH."
        )


def start_metrics_server(plane):
    port = free_port()
    flags = [f"--{step}kubeconfig={plane.kubeconfig}" for step in ("", "authentication-", "authorization-")]
    flags += ["--bind-address=127.0.0.1", f"--secure-port={port}", f"--cert-dir={plane.folder}/metrics-server"]
    flags += ["--kubelet-insecure-tls", "--kubelet-preferred-address-types=InternalIP", "--metric-resolution=15s"]
    server = plane.enter_context(Process(plane.folder, [metrics_server(), *flags]))
    plane.create(*metrics_api_objects(port))
    server.wait_for(lambda: status_of(f"{plane.url}/apis/metrics.k8s.io/v1beta1/nodes", plane.http) == 200)
