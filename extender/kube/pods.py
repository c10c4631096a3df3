"""Calls about one pod."""

from collections.abc import Mapping
from typing import Protocol

from extender.kube import objects
from extender.kube.client import ApiError, Client, Write
from extender.kube.resources import PODS


class PodIdentity(Protocol):
    namespace: str
    name: str
    uid: str


def pod_patch(pod: PodIdentity, **metadata: Mapping[str, str | None]) -> Write:
    """With the UID in it, the patch cannot land on a new pod of the same name."""
    return Write("patch", PODS.at(pod.namespace, pod.name), {"metadata": {"uid": pod.uid, **metadata}})


def pod_binding(pod: PodIdentity, node: str, annotations: Mapping[str, str]) -> Write:
    """The annotations go onto the pod in the same write."""
    metadata = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid, "annotations": annotations}
    target = {"apiVersion": "v1", "kind": "Node", "name": node}
    body = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
    return Write("create", PODS.at(pod.namespace, pod.name, "binding"), body)


def pod_eviction(pod: PodIdentity) -> Write:
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    return Write("create", PODS.at(pod.namespace, pod.name, "eviction"), body)


async def node_of(client: Client, pod: PodIdentity) -> str:
    """Where the API server says that the pod is bound; empty if it is pending, finished or gone."""
    try:
        found = await client.get(PODS.at(pod.namespace, pod.name), objects.Pod)
    except ApiError as error:
        if error.status == 404:
            return ""
        raise
    return found.spec.node_name if found.uid == pod.uid and found.status.phase not in ("Succeeded", "Failed") else ""
