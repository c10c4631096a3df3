"""Reads a kubeconfig, through the official client's loaders."""

import asyncio
import math
import os
import ssl
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
import yaml
from kubernetes.aio import config as loaders
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config.kube_config import ConfigNode, KubeConfigLoader, KubeConfigMerger

from extender.base.documents import read_documents
from extender.base.errors import InputError
from extender.kube import exec_plugin
from extender.kube.credentials import Credentials, authorization
from extender.kube.objects import epoch
from extender.kube.proxies import proxy_for

_WRITTEN_CREDENTIALS = "token", "tokenFile", "username", "client-certificate", "client-certificate-data"


class _Loader(KubeConfigLoader):  # type: ignore[misc]
    async def load_from_exec_plugin(self) -> bool:
        """Left to `run_plugin`."""
        return False

    async def run_plugin(self, ca_file: str | None) -> exec_plugin.Issued | None:
        """As in kubectl, credentials in the file come before a plugin."""
        user = self._user.value if self._user else {}
        if not user.get("exec") or any(map(user.get, _WRITTEN_CREDENTIALS)):
            return None
        try:
            plugin = msgspec.convert(user["exec"], exec_plugin.ExecPlugin)
            cluster = exec_plugin.cluster_info(self._cluster.value, ca_file)
            return await exec_plugin.run(plugin, Path(self._user.path).absolute().parent, cluster)
        except msgspec.ValidationError as error:
            raise loaders.ConfigException(f"exec: {error}") from None
        except exec_plugin.PluginError as error:
            raise loaders.ConfigException(f"the plugin {plugin.command} {error}") from None


def _tls(found: Configuration, issued: exec_plugin.Issued | None) -> ssl.SSLContext:
    # From Python 3.13, strict checks refuse an authority with no key identifiers, as older EKS clusters have.
    found.disable_strict_ssl_verification = True
    tls: ssl.SSLContext = RESTClientObject(found).ssl_context
    if issued and issued.client_key_data:
        with NamedTemporaryFile("w") as file:  # ssl reads only files
            print(issued.client_certificate_data, issued.client_key_data, sep="\n", file=file, flush=True)
            tls.load_cert_chain(file.name)
    return tls


def _context_in(config: ConfigNode, wanted: str | None) -> str:
    names = [str(one["name"]) for one in config["contexts"]]
    name = config.safe_get("current-context") if wanted is None else wanted
    if name not in names:
        error = "it has no current context" if wanted is None and not name else f"it has no context {name!r}"
        choices = f"; pass --context with one of: {', '.join(sorted(names))}" if names else ""
        raise loaders.ConfigException(error + choices)
    return str(name)


async def from_kubeconfig(kubeconfig: Path | None, context: str | None) -> Credentials:
    file = str(kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube/config")
    if not any(Path(one).is_file() for one in file.split(os.pathsep)):
        raise InputError(f"cannot load credentials from {file}: no such file")
    try:
        merged = KubeConfigMerger(file).config
        context = _context_in(merged, context)
        loader = _Loader(merged, context, config_base_path=None)
        await loader.load_and_set(found := Configuration())
        issued = await loader.run_plugin(found.ssl_ca_cert)
        tls = await asyncio.to_thread(_tls, found, issued)
        proxy = found.proxy or proxy_for(found.host)
    except Exception as error:
        for one in map(Path, file.split(os.pathsep) if isinstance(error, yaml.YAMLError) else ()):
            if one.is_file():
                read_documents(one)  # raises with the line, and quotes no value
        # Other errors can quote the file, and so a token.
        safe = isinstance(error, loaders.ConfigException | OSError)
        cause = str(error).partition("{")[0] if safe else f"not a valid kubeconfig ({type(error).__name__})"
        raise InputError(f"cannot load credentials from {file}: {cause}") from None
    return Credentials(
        found.host.rstrip("/"),
        authorization(f"Bearer {issued.token}" if issued and issued.token else found.api_key.get("BearerToken", "")),
        {"ssl": tls, "server_hostname": found.tls_server_name, "proxy": proxy},
        epoch(issued.expiration_timestamp, math.inf) if issued else None,
        context,
    )
