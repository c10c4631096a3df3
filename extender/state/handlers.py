"""The handlers that belong to no feature."""

from operator import attrgetter
from typing import Any

import msgspec

from extender.kube import objects, resources
from extender.kube.objects import DeviceClass, Node, Object, PersistentVolumeClaim, Pod, ResourcePolicy, StorageClass
from extender.kube.resources import BUDGETS, DEVICE_CLASSES, NAMESPACES, NODES, PODS, POLICIES, PVCS, Resource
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


def core_handlers(cluster: Cluster) -> list[EventHandler[Any]]:
    """In the order in which they are best loaded: pods are assigned by their node and policy."""

    def put_pod(pod: objects.Pod, now: float) -> None:
        known = cluster.pods.get(pod.uid)
        if not (known and known.version and known.version == pod.metadata.resource_version):
            cluster.set_pod(reduce_pod(pod), now)

    classes, capacities, devices = cluster.storage.classes, cluster.storage.capacities, cluster.device_classes
    no_labels = Optional("a namespaceSelector in pod affinity is taken to match")
    no_class = Optional("a pod whose volume is still to be made gets no stand-in")
    no_capacities = Optional("a pod that waits for disk space may get no stand-in")
    no_devices = Optional("a device that no node lists is taken to be missing")
    no_services = Optional("pods that share only a Service are spread by their labels")
    no_policies = depended_on(cluster, POLICIES)._replace(patience=15)
    no_pvcs = depended_on(cluster, PVCS)
    no_budgets = depended_on(cluster, BUDGETS)._replace(loss="no pod is preempted for its IP")
    policies, pvcs, budgets = cluster.policies.sources.keys, cluster.pvcs.orders.keys, cluster.budgets
    services = cluster.services
    return [
        EventHandler(
            NODES, Node, cluster.set_node, cluster.remove_node, cluster.nodes.existing, by_name, only_metadata(Node)
        ),
        EventHandler(
            POLICIES, ResourcePolicy, cluster.set_policy, cluster.remove_policy, policies, optional=no_policies
        ),
        EventHandler(PVCS, PersistentVolumeClaim, cluster.set_pvc, cluster.remove_pvc, pvcs, optional=no_pvcs),
        EventHandler(PODS, Pod, put_pod, cluster.remove_pod, cluster.pods.keys, lambda pod: pod.uid, _pod_outline),
        kept_in(cluster.namespaces, NAMESPACES, Object, attrgetter("metadata.labels"), key=by_name, optional=no_labels),
        kept_in(classes, resources.STORAGE_CLASSES, StorageClass, lambda one: one, key=by_name, optional=no_class),
        kept_in(capacities, resources.STORAGE_CAPACITIES, objects.StorageCapacity, capacity_of, optional=no_capacities),
        kept_in(devices, DEVICE_CLASSES, DeviceClass, DeviceClass.supplied, key=by_name, optional=no_devices),
        EventHandler(
            resources.SERVICES, objects.Service, services.put, services.remove, services.keys, optional=no_services
        ),
        EventHandler(BUDGETS, Budget, budgets.put, budgets.remove, budgets.keys, optional=no_budgets, is_saved=False),
    ]
