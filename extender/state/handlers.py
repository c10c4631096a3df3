"""The handlers that belong to no feature."""

from typing import Any

import msgspec

from extender.kube import objects, resources
from extender.kube.objects import DeviceClass, Node, Object, PersistentVolumeClaim, Pod, ResourcePolicy, StorageClass
from extender.kube.resources import (
    BUDGETS,
    CLUSTER_POLICIES,
    DEVICE_CLASSES,
    NAMESPACES,
    NODES,
    PODS,
    POLICIES,
    PVCS,
    Resource,
)
from extender.runtime.handler import EventHandler, Optional, by_name, kept_in, only_metadata
from extender.state.budgets import Budget
from extender.state.cluster import Cluster
from extender.state.pods.pods import reduce_pod
from extender.state.volumes.storage import capacity_of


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


def _of_policies(
    cluster: Cluster, resource: Resource, kind: type[ResourcePolicy], optional: Optional
) -> EventHandler[Any]:
    def held() -> list[str]:
        return [key for key in cluster.policies.sources if resources.kind_of_policy(key) is resource]

    return EventHandler(resource, kind, cluster.set_policy, cluster.remove_policy, held, optional=optional)


def core_handlers(cluster: Cluster) -> list[EventHandler[Any]]:
    """In the order in which they are best loaded: pods are assigned by their node and policy."""

    def put_pod(pod: objects.Pod, now: float) -> None:
        known = cluster.pods.get(pod.uid)
        if not (known and known.version and known.version == pod.metadata.resource_version):
            cluster.set_pod(reduce_pod(pod), now)

    classes, capacities, devices = cluster.storage.classes, cluster.storage.capacities, cluster.device_classes
    no_labels = Optional("a namespaceSelector in pod affinity is taken to match, and one in a policy makes pods wait")
    no_class = Optional("a pod whose volume is still to be made gets no stand-in")
    no_capacities = Optional("a pod that waits for disk space may get no stand-in")
    no_devices = Optional("a device that no node lists is taken to be missing")
    no_services = depended_on(cluster, resources.SERVICES)._replace(
        loss="pods that share only a Service are spread by their labels, and none is replaced first"
    )
    no_policies = depended_on(cluster, POLICIES)._replace(patience=15)
    no_pvcs = depended_on(cluster, PVCS)
    no_budgets = depended_on(cluster, BUDGETS)._replace(loss="no pod is preempted for its IP, or replaced first")
    no_cluster_policies = depended_on(cluster, CLUSTER_POLICIES)._replace(is_probe=True)
    pvcs, budgets, services = cluster.pvcs.orders.keys, cluster.budgets, cluster.services
    namespaces = cluster.set_namespace, cluster.remove_namespace, cluster.namespaces.keys
    return [
        EventHandler(
            NODES, Node, cluster.set_node, cluster.remove_node, cluster.nodes.existing, by_name, only_metadata(Node)
        ),
        EventHandler(NAMESPACES, Object, *namespaces, by_name, optional=no_labels),
        _of_policies(cluster, POLICIES, ResourcePolicy, no_policies),
        _of_policies(cluster, CLUSTER_POLICIES, objects.ClusterResourcePolicy, no_cluster_policies),
        EventHandler(PVCS, PersistentVolumeClaim, cluster.set_pvc, cluster.remove_pvc, pvcs, optional=no_pvcs),
        EventHandler(PODS, Pod, put_pod, cluster.remove_pod, cluster.pods.keys, lambda pod: pod.uid, _pod_outline),
        kept_in(classes, resources.STORAGE_CLASSES, StorageClass, lambda one: one, key=by_name, optional=no_class),
        kept_in(capacities, resources.STORAGE_CAPACITIES, objects.StorageCapacity, capacity_of, optional=no_capacities),
        kept_in(devices, DEVICE_CLASSES, DeviceClass, DeviceClass.supplied, key=by_name, optional=no_devices),
        EventHandler(
            resources.SERVICES, objects.Service, services.put, services.remove, services.keys, optional=no_services
        ),
        EventHandler(BUDGETS, Budget, budgets.put, budgets.remove, budgets.keys, optional=no_budgets),
    ]
