"""Calls about one pod."""

import time
from collections.abc import Mapping
from typing import Protocol

from extender.kube import objects
from extender.kube.client import ApiError, Client, Write, decode, ignoring
from extender.kube.resources import PODS

RETRY_ANNOTATION = "scheduler-extender/retry"
FIELD_MANAGER = "scheduler-extender"  # tells our status writes from those of kube-scheduler, whose account we share


class PodIdentity(Protocol):
    namespace: str
    name: str
    uid: str


def _conditions(pod: PodIdentity, version: str) -> dict[str, str]:
    """So that a write cannot land on a new pod of the same name, nor on another version if one is given."""
    return {"uid": pod.uid} | ({"resourceVersion": version} if version else {})


def pod_patch(pod: PodIdentity, version: str = "", **metadata: object) -> Write:
    return Write("patch", PODS.at(pod.namespace, pod.name), {"metadata": {**_conditions(pod, version), **metadata}})


def pod_status_patch(pod: PodIdentity, version: str, **status: object) -> Write:
    address = PODS.at(pod.namespace, pod.name, "status").asking(fieldManager=FIELD_MANAGER)
    return Write("patch", address, {"metadata": _conditions(pod, version), "status": status})


def pod_touch(pod: PodIdentity, version: str = "") -> Write:
    """Gives the pod a new version, which wakes kube-scheduler and voids any binding of ours that is on its way."""
    return pod_patch(pod, version, annotations={RETRY_ANNOTATION: f"{time.time():.3f}"})


def pod_reason(pod: PodIdentity, version: str, reason: str) -> Write:
    """Says why this version of the pod has no node."""
    return pod_status_patch(pod, version, conditions=[{"type": "PodScheduled", "status": "False", "reason": reason}])


def pod_deletion(namespace: str, name: str) -> Write:
    return Write("delete", PODS.at(namespace, name), {"gracePeriodSeconds": 0})


def pod_binding(pod: PodIdentity, version: str, node: str, annotations: Mapping[str, str]) -> Write:
    """It lands only on this version of the pod. The annotations go onto the pod in the same write."""
    identity = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid, "resourceVersion": version}
    target = {"apiVersion": "v1", "kind": "Node", "name": node}
    metadata = identity | {"annotations": annotations}
    body = {"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target}
    return Write("create", PODS.at(pod.namespace, pod.name, "binding"), body)


def pod_eviction(pod: PodIdentity, version: str = "") -> Write:
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": _conditions(pod, version)},
    }
    return Write("create", PODS.at(pod.namespace, pod.name, "eviction"), body)


async def fence(client: Client, pod: PodIdentity, version: str) -> None:
    """Returns once no binding for this version can land. Raises ApiError: 409 if the pod has changed by itself."""
    if decode(await client.send(*pod_touch(pod, version)), objects.Object).metadata.resource_version == version:
        raise ApiError(422, f"patch {PODS}: an admission webhook took {RETRY_ANNOTATION} off again")


async def read_pod(client: Client, pod: PodIdentity) -> objects.Pod | None:
    """The pod as it is now; None if it is finished or gone."""
    with ignoring(404):
        found = await client.get(PODS.at(pod.namespace, pod.name), objects.Pod)
        return found if found.uid == pod.uid and found.status.phase not in ("Succeeded", "Failed") else None
    return None
