"""Finds the pod to be explained, and the cluster around it."""

import time
from pathlib import Path

from extender.base.errors import InputError
from extender.features.cache.datasets import Datasets
from extender.features.feature import handlers, pollers
from extender.kube import objects
from extender.kube.client import connect, ignoring
from extender.kube.resources import CLUSTER_POLICIES, PODS, POLICIES
from extender.runtime.caches import read_once
from extender.state import Cluster, reduce_pod
from extender.tools import templates
from extender.tools.manifests import Manifest, load_manifests, pvcs_in, read_each, read_manifests


def _names_a_file(subject: str) -> bool:
    path = Path(subject)
    return path.suffix.lower() in (".yaml", ".yml", ".json") or (path.exists() and not path.is_dir())


def _pod_in(manifest: Manifest, namespace: str | None) -> objects.Pod:
    with manifest.blamed():
        pod, _ = templates.pod_of(manifest)
        reduce_pod(pod)
    pod.metadata.namespace = namespace or pod.namespace
    return pod


def _from_file(cluster: Cluster, path: Path, namespace: str | None) -> objects.Pod:
    """The PVCs and policies in the file would be applied with the pod, so the cluster gets them."""
    manifests = read_manifests([path])
    found = [manifest for manifest in manifests if manifest.kind in templates.KINDS]
    if len(found) != 1:
        raise InputError(f"{path}: expected one pod or workload ({', '.join(templates.KINDS)}), found {len(found)}")
    for pvc in pvcs_in(manifests):
        pvc.metadata.namespace = namespace or pvc.namespace
        if pvc.key not in cluster[Datasets].pvcs:
            cluster.set_pvc(pvc, time.time())
    for policy in read_each(manifests, POLICIES, objects.ResourcePolicy):
        policy.metadata.namespace = namespace or policy.namespace
        cluster.set_policy(policy, time.time())
    for policy in read_each(manifests, CLUSTER_POLICIES, objects.ClusterResourcePolicy):
        cluster.set_policy(policy, time.time())
    return _pod_in(found[0], namespace)


def _key(subject: str, namespace: str | None) -> tuple[str, str]:
    prefix, _, name = subject.removeprefix("pod/").removeprefix("pods/").rpartition("/")
    if not name:
        raise InputError(f"expected a pod's name, NAMESPACE/NAME or a manifest file, got {subject!r}")
    return prefix or namespace or "default", name


def _missing(namespace: str, name: str, cluster: Cluster) -> InputError:
    elsewhere = sorted(pod.key for pod in cluster.pods.values() if pod.name == name)
    hint = f"; did you mean {elsewhere[0]}?" if elsewhere else ""
    if namespace.capitalize() in (*templates.KINDS, "Deploy", "Sts", "Statefulset", "Cronjob"):
        hint = "; to explain a workload, give the file with its manifest"
    return InputError(f"there is no pod {name} in the namespace {namespace}{hint}")


def from_files(cluster: Cluster, files: list[Path], subject: str, namespace: str | None) -> objects.Pod:
    manifests = read_manifests(files)
    load_manifests(cluster, manifests, time.time())
    if _names_a_file(subject):
        return _from_file(cluster, Path(subject), namespace)
    namespace, name = _key(subject, namespace)
    for manifest in reversed(manifests):
        if manifest.is_a(PODS) and manifest.read_as(objects.Object).key == f"{namespace}/{name}":
            return _pod_in(manifest, None)
    raise _missing(namespace, name, cluster)


async def from_live(
    cluster: Cluster, kubeconfig: Path | None, subject: str, namespace: str | None, context: str | None = None
) -> objects.Pod:
    async with connect(kubeconfig, context) as client:
        await read_once(client, handlers(cluster), pollers(cluster, client), cluster.problems)
        if _names_a_file(subject):
            return _from_file(cluster, Path(subject), namespace)
        with ignoring(404):
            return await client.get(PODS.at(*_key(subject, namespace)), objects.Pod)
        raise _missing(*_key(subject, namespace), cluster)
