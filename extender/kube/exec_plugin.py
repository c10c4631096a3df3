"""Runs a kubeconfig's credential plugin as kubectl does. The official client's runner hides prompts and failures."""

import asyncio
import base64
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, Literal

import msgspec

from extender.kube.objects import Struct

_EXTENSION = "client.authentication.k8s.io/exec"


class PluginError(Exception):
    """Its message never quotes what the plugin printed, which may be a token."""


class _Variable(Struct):
    name: str
    value: str = ""


class ExecPlugin(Struct):
    """The `exec` section of a user."""

    api_version: str
    command: str
    args: tuple[str, ...] | None = None
    env: tuple[_Variable, ...] | None = None
    install_hint: str | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: Literal["IfAvailable", "Never", "Always", ""] | None = None


class Issued(Struct):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Answer(Struct):
    api_version: str
    status: Issued


def cluster_info(cluster: dict[str, Any], ca_file: str | None) -> dict[str, Any]:
    """What a plugin may ask to be told of the kubeconfig's cluster."""
    keys = "server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url"
    info = {key: cluster[key] for key in keys if key in cluster}
    if ca_file:
        info["certificate-authority-data"] = base64.b64encode(Path(ca_file).read_bytes()).decode()
    for extension in cluster.get("extensions") or ():
        if extension["name"] == _EXTENSION:
            info["config"] = extension["extension"]
    return info


async def _output(plugin: ExecPlugin, folder: Path, cluster: dict[str, Any]) -> bytes:
    """It shares our stderr, for prompts, and has no time limit, as a person may be logging in."""
    is_interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise PluginError("needs a terminal, and standard input is not one")
    spec = {"interactive": is_interactive} | ({"cluster": cluster} if plugin.provide_cluster_info else {})
    request = msgspec.json.encode({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            folder / plugin.command if os.sep in plugin.command else plugin.command,
            *plugin.args or (),
            env=os.environ | {one.name: one.value for one in plugin.env or ()} | {"KUBERNETES_EXEC_INFO": request},
            stdin=None if is_interactive else DEVNULL,
            stdout=PIPE,
        )
    except OSError as error:
        raise PluginError(f"cannot be run: {error.strerror}. {plugin.install_hint or ''}".strip()) from None
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.kill()
        raise
    if process.returncode:
        raise PluginError(f"failed with exit code {process.returncode}")
    return output


async def run(plugin: ExecPlugin, folder: Path, cluster: dict[str, Any]) -> Issued:
    """`folder` is that of the kubeconfig. Raises PluginError."""
    output = await _output(plugin, folder, cluster)
    try:
        answer = msgspec.json.decode(output, type=_Answer)
    except ValueError:
        raise PluginError("did not print an ExecCredential with a status") from None
    issued = answer.status
    if issued.expiration_timestamp and issued.expiration_timestamp.year == 1:  # Go's way to leave a time unset
        issued.expiration_timestamp = None
    if answer.api_version != plugin.api_version:
        raise PluginError(f"did not answer in {plugin.api_version}, which the kubeconfig asks for")
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise PluginError("gave only one of a certificate and its key")
    if not (issued.token or issued.client_key_data):
        raise PluginError("gave neither a token nor a certificate")
    return issued
