"""Where the API server is, and who we are to it."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yarl import URL

from extender.base.errors import InputError
from extender.kube.proxies import proxy_for

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Credentials:
    host: str
    headers: dict[str, str] = field(repr=False)
    request_options: dict[str, Any] = field(repr=False)  # with the proxy, or aiohttp would look it up for each call
    expires: float | None = None  # only a plugin's say; infinite if they last until they are rejected
    context: str | None = None  # of the kubeconfig


def authorization(value: str) -> dict[str, str]:
    if not (value := value.strip()).isprintable():
        raise InputError("cannot load credentials: the token holds a line break or a control character")
    return {"Authorization": value} if value else {}


def is_in_cluster(kubeconfig: Path | None, context: str | None) -> bool:
    """Whether the credentials are those of the pod's service account."""
    return kubeconfig is None and context is None and "KUBERNETES_SERVICE_HOST" in os.environ


def from_service_account() -> Credentials:
    try:
        port = int(os.environ.get("KUBERNETES_SERVICE_PORT", 443))
        host = str(URL.build(scheme="https", host=os.environ["KUBERNETES_SERVICE_HOST"], port=port))
        token = (SERVICE_ACCOUNT / "token").read_text()
        # Not the default context, which from Python 3.13 refuses the authority of an older EKS cluster.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(SERVICE_ACCOUNT / "ca.crt")
        return Credentials(host, authorization(f"Bearer {token}"), {"ssl": tls, "proxy": proxy_for(host)})
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load credentials from the pod's service account: {error}") from None
