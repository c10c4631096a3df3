"""Finds the API server and our credentials, through the official client's loaders."""

import asyncio
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from kubernetes.aio import config as loaders
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from extender.documents import InputError


@dataclass(frozen=True)
class Credentials:
    host: str
    headers: dict[str, str] = field(repr=False)
    request_options: dict[str, Any] = field(repr=False)


async def load_credentials(kubeconfig: Path | None) -> Credentials:
    """From the file if one is given, else the pod's service account, else the usual kubeconfig."""
    found = Configuration()
    in_cluster = kubeconfig is None and "KUBERNETES_SERVICE_HOST" in os.environ
    file = str(kubeconfig or os.environ.get("KUBECONFIG") or Path.home() / ".kube/config")
    if not in_cluster and not any(Path(one).is_file() for one in file.split(os.pathsep)):
        raise InputError(f"cannot load credentials from {file}: no such file")
    try:
        if in_cluster:
            loaders.load_incluster_config(found, try_refresh_token=False)
        else:
            await loaders.load_kube_config(file, client_configuration=found, persist_config=False)
        tls = (await asyncio.to_thread(RESTClientObject, found)).ssl_context
    except Exception as error:
        # Other errors can quote the file, and so a token.
        safe = isinstance(error, loaders.ConfigException | OSError)
        cause = str(error).partition("{")[0] if safe else f"not a valid kubeconfig ({type(error).__name__})"
        source = "the pod's service account" if in_cluster else file
        raise InputError(f"cannot load credentials from {source}: {cause}") from None
    token = found.api_key.get("BearerToken", "").strip()
    if not token.isprintable():  # it goes into a header
        raise InputError("cannot load credentials: the token holds a line break or a control character")
    # Looked up once here: aiohttp's own look-up would cost every binding a trip to a thread.
    server = urlsplit(found.host)
    proxy = found.proxy or (None if proxy_bypass(server.netloc) else getproxies().get(server.scheme))
    return Credentials(
        found.host.rstrip("/"),
        {"Authorization": token} if token else {},
        {"ssl": tls, "server_hostname": found.tls_server_name, "proxy": proxy},
    )
