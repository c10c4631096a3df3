"""Whether the API server knows of our CRD and our webhook."""

from typing import Any

from extender.kube import objects
from extender.kube.client import ApiError, Client, decode
from extender.kube.resources import CLUSTER_POLICIES, CRDS, PODS, POLICIES, Resource
from extender.state.pods.pods import PROBE
from extender.tools.doctor.findings import CHART, Finding, Level, Shell
from extender.tools.doctor.installations import Installation

_WEBHOOKS = Resource("MutatingWebhookConfiguration", "admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")
_WITHOUT_WEBHOOK = "labelled namespaces do not get our scheduler, and a hard spread counts nodes outside a policy"


def _status_fields(crd: dict[str, Any]) -> dict[str, Any]:
    for version in crd["spec"]["versions"]:
        match version:
            case {"schema": {"openAPIV3Schema": {"properties": {"status": {"properties": dict(fields)}}}}}:
                if POLICIES.api_version.endswith(f"/{version['name']}"):
                    return fields
    return {}


async def _is_served(client: Client, resource: Resource) -> bool:
    """As far as we can tell."""
    try:
        async for _ in client.pages(resource.at(), limit="1"):
            break
    except ApiError as error:
        return error.status != 404
    return True


async def check_crd(client: Client, shell: Shell) -> Finding:
    command = shell.kubectl("apply", "--server-side", "--force-conflicts", f"--filename={CHART}/crds")
    try:
        fields = _status_fields(await client.get(CRDS.at(name=str(POLICIES)), dict[str, Any]))
    except ApiError as error:
        if error.status == 404 or not await _is_served(client, POLICIES):
            return Finding("crd", Level.PROBLEM, "The ResourcePolicy CRD is missing", command)
        return Finding("crd", Level.UNCHECKED, f"The version of the ResourcePolicy CRD is not known: {error}")
    loss = "a policy that is edited into an invalid one loses its caps when we restart"
    if "lastValidSpec" in fields and not await _is_served(client, CLUSTER_POLICIES):
        return Finding("crd", Level.PROBLEM, "The ClusterResourcePolicy CRD is missing", command)
    if "lastValidSpec" in fields:
        return Finding("crd", Level.OK, "The ResourcePolicy CRD is up to date")
    if "split" in fields:  # which each of our versions has
        return Finding("crd", Level.PROBLEM, f"The ResourcePolicy CRD is older than this version, so {loss}", command)
    text = f"The ResourcePolicy CRD is another's, such as ACK's. It has no shares, and {loss}"
    return Finding("crd", Level.NOTE, text)


async def _is_answering(client: Client, namespace: str, scheduler: str) -> bool:
    """By a dry run, with a pod that the restricted Pod Security level admits. Raises ApiError."""
    security = {"runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    security["seccompProfile"] = {"type": "RuntimeDefault"}
    container = {"name": "probe", "image": "probe.invalid/never-runs:1", "securityContext": security}
    pod = {
        "metadata": {"generateName": "probe-", "labels": {PROBE: "sent"}},
        "spec": {"schedulerName": scheduler, "containers": [container]},
    }
    answer = await client.send("create", PODS.at(namespace).asking(dryRun="All"), pod)
    return decode(answer, objects.Object).metadata.labels.get(PROBE) == "answered"


async def check_webhook(client: Client, one: Installation, scheduler: str, shell: Shell) -> Finding:
    name = f"{one.name}-webhook"
    if not one.flag("--webhook-listen"):
        text = f"The webhook is switched off, so {_WITHOUT_WEBHOOK}"
        return Finding("webhook", Level.NOTE, text, one.upgrade(shell, "webhook.enabled=true"))
    try:
        hooks = (await client.get(_WEBHOOKS.at(name=name), dict[str, Any])).get("webhooks")
    except ApiError as error:
        if error.status != 404:
            return Finding("webhook", Level.UNCHECKED, f"The registration {name} cannot be read: {error}")
        hooks = None
    if not hooks:
        text = f"The webhook {name} is not registered, so {_WITHOUT_WEBHOOK}"
        return Finding("webhook", Level.PROBLEM, text, one.upgrade(shell))
    if not all(hook["clientConfig"].get("caBundle") for hook in hooks):
        text = f"The webhook {name} has no caBundle, so the API server skips it; is cert-manager running?"
        return Finding("webhook", Level.PROBLEM, text, one.upgrade(shell, "webhook.certManager=false"))
    try:
        if await _is_answering(client, one.namespace, scheduler):
            return Finding("webhook", Level.OK, f"The webhook {name} is registered, and answers")
    except ApiError as error:
        return Finding("webhook", Level.UNCHECKED, f"The webhook {name} is registered, but cannot be tried: {error}")
    text = (
        f"The webhook {name} does not answer, so {_WITHOUT_WEBHOOK}. If a replica of this version is ready, the API "
        "server cannot reach it: open webhook.port in the firewall, or on an overlay network use the host's"
    )
    return Finding("webhook", Level.PROBLEM, text, one.upgrade(shell, "hostNetwork=true"))
