"""The handlers that belong to no feature."""

from typing import Any

import msgspec

from extender.kube import objects, resources
from extender.kube.resources import Resource
from extender.runtime.handler import EventHandler, Optional
from extender.state.budgets import Budget
from extender.state.cluster import Cluster
from extender.state.device_classes import device_classes_handler
from extender.state.pods.pods import reduce_pod
from extender.state.volumes.storage import storage_handlers


class _Place(objects.Struct):
    node_name: str = ""
    host_network: bool = False


class _Phase(objects.Struct):
    phase: str = "Pending"


class _PodOutline(objects.Object):
    spec: _Place = msgspec.field(default_factory=_Place)
    status: _Phase = msgspec.field(default_factory=_Phase)


def _pod_outline(raw: msgspec.Raw) -> objects.Pod:
    pod = msgspec.json.decode(raw, type=_PodOutline)
    spec = objects.PodSpec(node_name=pod.spec.node_name, host_network=pod.spec.host_network)
    return objects.Pod(pod.metadata, spec, objects.PodStatus(pod.status.phase))


def depended_on(cluster: Cluster, resource: Resource) -> Optional:
    def set_readable(is_readable: bool) -> None:
        (cluster.unread.discard if is_readable else cluster.unread.add)(resource)

    return Optional("pods that depend on it wait", set_readable)


def core_handlers(cluster: Cluster) -> list[EventHandler[Any]]:
    """In the order in which they are best loaded: pods are assigned by their node and policy."""

    def put_pod(pod: objects.Pod, now: float) -> None:
        known = cluster.pods.get(pod.uid)
        if not (known and known.version and known.version == pod.metadata.resource_version):
            cluster.set_pod(reduce_pod(pod), now)

    return [
        EventHandler(
            resources.NODES,
            objects.Node,
            cluster.set_node,
            cluster.remove_node,
            cluster.nodes.existing,
            key=lambda node: node.metadata.name,
            salvage=lambda raw: objects.Node(msgspec.json.decode(raw, type=objects.Object).metadata),
        ),
        EventHandler(
            resources.POLICIES,
            objects.ResourcePolicy,
            cluster.set_policy,
            cluster.remove_policy,
            cluster.policies.sources.keys,
            optional=depended_on(cluster, resources.POLICIES)._replace(patience=15),
        ),
        EventHandler(
            resources.PVCS,
            objects.PersistentVolumeClaim,
            cluster.set_pvc,
            cluster.remove_pvc,
            cluster.pvcs.orders.keys,
            optional=depended_on(cluster, resources.PVCS),
        ),
        EventHandler(
            resources.PODS,
            objects.Pod,
            put_pod,
            cluster.remove_pod,
            cluster.pods.keys,
            key=lambda pod: pod.uid,
            salvage=_pod_outline,
        ),
        EventHandler(
            resources.NAMESPACES,
            objects.Object,
            lambda namespace, _: cluster.namespaces.update({namespace.metadata.name: namespace.metadata.labels}),
            lambda name, _: cluster.namespaces.pop(name, None),
            cluster.namespaces.keys,
            key=lambda namespace: namespace.metadata.name,
            optional=Optional("a namespaceSelector in pod affinity is taken to match"),
        ),
        *storage_handlers(cluster.storage),
        device_classes_handler(cluster.device_classes),
        EventHandler(
            resources.BUDGETS,
            Budget,
            cluster.budgets.put,
            cluster.budgets.remove,
            cluster.budgets.keys,
            optional=depended_on(cluster, resources.BUDGETS)._replace(loss="no pod is preempted for its IP"),
            is_saved=False,
        ),
    ]
