"""Where each kind of object lives in the API."""

import re
from typing import NamedTuple
from urllib.parse import quote

_PLAIN_STEP = re.compile(r"[a-z0-9][-a-z0-9.]*")


class Resource(NamedTuple):
    kind: str
    api_version: str
    plural: str
    optional: bool = False  # a CRD or an add-on API, which a cluster may lack

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}".rstrip(".")

    def at(self, namespace: str = "", name: str = "", subresource: str = "") -> "Address":
        return Address(self, namespace, name, subresource)


def _escaped(step: str) -> str:
    """Names can come from a request, and must stay one step of the path: hence the dots too."""
    if _PLAIN_STEP.fullmatch(step):
        return step
    return quote(step, safe="") if step.strip(".") else "%2E" * len(step)


class Address(NamedTuple):
    resource: Resource
    namespace: str
    name: str
    subresource: str
    query: tuple[tuple[str, str], ...] = ()

    def asking(self, **query: str) -> "Address":
        return self._replace(query=(*self.query, *query.items()))

    @property
    def path(self) -> str:
        steps = ["namespaces", self.namespace] if self.namespace else []
        steps += [self.resource.plural, self.name, self.subresource]
        root = "/apis" if self.resource.group else "/api"
        return "/".join([root, self.resource.api_version, *map(_escaped, filter(None, steps))])

    def permission(self, verb: str) -> str:
        """The RBAC rule that a call needs."""
        resource = "/".join(filter(None, (self.resource.plural, self.subresource)))
        return f'{verb} on {resource} in API group "{self.resource.group}"'


NODES = Resource("Node", "v1", "nodes")
PODS = Resource("Pod", "v1", "pods")
SERVICES = Resource("Service", "v1", "services")
PVCS = Resource("PersistentVolumeClaim", "v1", "persistentvolumeclaims")
VOLUMES = Resource("PersistentVolume", "v1", "persistentvolumes")
EVENTS = Resource("Event", "v1", "events")
CONFIG_MAPS = Resource("ConfigMap", "v1", "configmaps")
NAMESPACES = Resource("Namespace", "v1", "namespaces")
BUDGETS = Resource("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets")
DEPLOYMENTS = Resource("Deployment", "apps/v1", "deployments")
DAEMON_SETS = Resource("DaemonSet", "apps/v1", "daemonsets")
STATEFUL_SETS = Resource("StatefulSet", "apps/v1", "statefulsets")
STORAGE_CLASSES = Resource("StorageClass", "storage.k8s.io/v1", "storageclasses")
STORAGE_CAPACITIES = Resource("CSIStorageCapacity", "storage.k8s.io/v1", "csistoragecapacities")
DEVICE_CLASSES = Resource("DeviceClass", "resource.k8s.io/v1", "deviceclasses", True)
NODE_POOLS = Resource("NodePool", "karpenter.sh/v1", "nodepools", True)
NODE_CLAIMS = Resource("NodeClaim", "karpenter.sh/v1", "nodeclaims", True)
CILIUM_NODES = Resource("CiliumNode", "cilium.io/v2", "ciliumnodes", True)
NETWORK_CONFIGS = Resource("NodeNetworkConfig", "acn.azure.com/v1alpha", "nodenetworkconfigs", True)
CRDS = Resource("CustomResourceDefinition", "apiextensions.k8s.io/v1", "customresourcedefinitions")
LIMIT_RANGES = Resource("LimitRange", "v1", "limitranges")
PRIORITY_CLASSES = Resource("PriorityClass", "scheduling.k8s.io/v1", "priorityclasses")
LEASES = Resource("Lease", "coordination.k8s.io/v1", "leases")
POLICIES = Resource("ResourcePolicy", "scheduling.alibabacloud.com/v1alpha1", "resourcepolicies", True)
CLUSTER_POLICIES = Resource(
    "ClusterResourcePolicy", "scheduler-extender.local/v1alpha1", "clusterresourcepolicies", True
)
DATASETS = Resource("Dataset", "data.fluid.io/v1alpha1", "datasets", True)
NODE_METRICS = Resource("NodeMetrics", "metrics.k8s.io/v1beta1", "nodes", True)
POD_METRICS = Resource("PodMetrics", "metrics.k8s.io/v1beta1", "pods", True)
KOORDINATOR_METRICS = Resource("NodeMetric", "slo.koordinator.sh/v1alpha1", "nodemetrics", True)


def kind_of_policy(key: str) -> Resource:
    """Only a namespaced one has a slash in its key."""
    return POLICIES if "/" in key else CLUSTER_POLICIES
