"""Takes a pod from its ReplicaSet, which then starts another, and gives it back. Services and budgets still see it."""

from collections.abc import Mapping, Sequence

import msgspec

from extender.kube import objects
from extender.kube.objects import Json
from extender.state import Load
from extender.state.pods.pods import RELEASE, REVISION_LABEL


class Release(objects.Struct, kw_only=True):
    """On the pod, as an annotation. It holds all that any leader needs to finish the move or undo it."""

    pod: str  # the UID, as annotations get copied
    installation: str
    template_hash: str
    replica_set: Json  # the owner reference, as it was
    deployment: str  # the UID
    revision: str  # of the Deployment
    replicas: int
    ready: int  # so many must be ready without the pod
    min_ready_seconds: int
    strategy: str
    reason: str  # of its event
    why: str
    is_for_a_drain: bool
    destination: str
    unit: int | None  # the position that was planned
    load: Load
    bystanders: frozenset[str]
    at: float
    deadline: float


def parsed(annotation: str, uid: str) -> Release | None:
    try:
        release = msgspec.json.decode(annotation, type=Release)
    except (ValueError, RecursionError):
        return None
    return release if release.pod == uid else None


def release_of(pod: objects.Pod) -> Release | None:
    return parsed(pod.metadata.annotations.get(RELEASE, ""), pod.uid)


def without_hash(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key != REVISION_LABEL}


def _others(release: Release, owners: Sequence[Json]) -> list[Json]:
    return [one for one in owners if one.get("uid") not in (release.deployment, release.replica_set.get("uid"))]


def releasing(release: Release, deployment: str, owners: Sequence[Json]) -> Json:
    """A patch of the metadata. `kubectl drain` refuses a pod with no controller, so the Deployment becomes that."""
    controller = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment, "uid": release.deployment}
    ours = [release.replica_set | {"controller": False}, controller | {"controller": True}]
    return {
        "labels": {REVISION_LABEL: None},
        "annotations": {RELEASE: msgspec.json.encode(release).decode()},
        "ownerReferences": _others(release, owners) + ours,
    }


def restoring(release: Release, owners: Sequence[Json]) -> Json:
    """Likewise. The ReplicaSet then has a pod too many, and deletes one that is not ready first."""
    is_orphan = not owners  # on purpose, by a deletion that was to leave the pods
    return {
        "labels": {REVISION_LABEL: release.template_hash},
        "annotations": {RELEASE: None},
        "ownerReferences": _others(release, owners) + [release.replica_set] * (not is_orphan),
    }
