"""Manifests for tests and benchmarks."""

from datetime import UTC, datetime

ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
IPS = "k8s.aliyun.com/max-available-ip"
COST = "controller.kubernetes.io/pod-deletion-cost"
STAMP = "scheduler-extender/unit"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
CLASS = "alibabacloud.com/compute-class"
VIRTUAL_TAINT = {"key": "virtual-kubelet.io/provider", "value": "alibabacloud", "effect": "NoSchedule"}
TOLERATE_VIRTUAL = [{"key": "virtual-kubelet.io/provider", "operator": "Exists"}]
HIGH = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}, "value": 1000}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def node(
    name, labels=None, *, cpu=10, memory="100Gi", extra=None, ips=None, zone=None, taints=(), annotations=None, **more
):
    labels = {"kubernetes.io/hostname": name} | ({ZONE: zone} if zone else {}) | (labels or {})
    annotations = ({} if ips is None else {IPS: str(ips)}) | (annotations or {})
    conditions = [{"type": kind, "status": status} for kind, status in ({"Ready": "True"} | more).items()]
    size = {"cpu": str(cpu), "memory": memory, "pods": "500"} | (extra or {})
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"taints": list(taints)},
        "status": {"allocatable": size, "capacity": size, "conditions": conditions},
    }


def pool(name, count, **options):
    return [node(f"{name}-{index}", {"pool": name}, **options) for index in range(count)]


def virtual_node(name="virtual", **options):
    return node(name, {"type": "virtual-kubelet"}, cpu=1000, taints=[VIRTUAL_TAINT], **options)


def pod(name, labels=None, *, cpu="100m", memory="1Mi", on=None, pvcs=(), meta=None, status=None, **spec):
    resources = {"requests": {"cpu": str(cpu), "memory": memory}}
    volumes = [{"name": f"v{i}", "persistentVolumeClaim": {"claimName": one}} for i, one in enumerate(pvcs)]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": dict(labels or {})} | (meta or {}),
        "spec": {
            "containers": [{"name": "main", "image": "example", "resources": resources}],
            "terminationGracePeriodSeconds": 0,
            "volumes": volumes,
        }
        | ({"nodeName": on} if on else {})
        | spec,
        "status": status or {},
    }


def pods(prefix, count, labels=None, **options):
    return [pod(f"{prefix}-{index}", labels, **options) for index in range(count)]


def owned_by(kind, name):
    return {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}]}


def deployment(name, replicas, labels=None, *, strategy=None, **options):
    labels = labels or {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(name, **options)["spec"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        | ({"strategy": {"rollingUpdate": strategy}} if strategy else {}),
    }


def service(name, selector, namespace="default"):
    metadata = {"name": name, "namespace": namespace}
    return {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {"selector": selector, "clusterIP": "None"},
    }


def unit(pool_name, cap=None, **more):
    return {"resource": "ecs", "nodeSelector": {"pool": pool_name}} | ({} if cap is None else {"max": cap}) | more


def policy(*units, name="web", selector=None, meta=None, **spec):
    return {
        "apiVersion": "scheduling.alibabacloud.com/v1alpha1",
        "kind": "ResourcePolicy",
        "metadata": {"name": name, "namespace": "default"} | (meta or {}),
        "spec": {"selector": {"app": "web"} if selector is None else selector, "units": list(units)} | spec,
    }


def reading(name, cpu, memory="10Gi", at=None):
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "NodeMetrics",
        "metadata": {"name": name},
        "usage": {"cpu": str(cpu), "memory": memory},
    } | ({} if at is None else {"timestamp": stamp(at)})


def pod_reading(name, cpu, memory="1Mi", at=None):
    return {
        "apiVersion": "metrics.k8s.io/v1beta1",
        "kind": "PodMetrics",
        "metadata": {"name": name, "namespace": "default"},
        "containers": [{"name": "main", "usage": {"cpu": str(cpu), "memory": memory}}],
    } | ({} if at is None else {"timestamp": stamp(at)})


def cached(name, namespace="default"):
    """The labels of a node with one of the dataset's workers."""
    return {f"fluid.io/s-{namespace}-{name}": "true", "fluid.io/dataset-num": "1"}


def dataset(name, *, namespace="default", uid="", **spec):
    return {
        "apiVersion": "data.fluid.io/v1alpha1",
        "kind": "Dataset",
        "metadata": {"name": name, "namespace": namespace} | ({"uid": uid} if uid else {}),
        "spec": spec,
    }


def pvc(name, labels=None):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {
            "name": name,
            "namespace": "default",
            "labels": {f"fluid.io/s-default-{name}": "true"} if labels is None else labels,
            "annotations": {"pv.kubernetes.io/bind-completed": "yes"},
        },
        "spec": {"accessModes": ["ReadOnlyMany"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name},
    }


def volume(name):
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "accessModes": ["ReadOnlyMany"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "fuse.csi.fluid.io", "volumeHandle": name},
        },
    }


def is_in(key, *values):
    return {"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}


def prefers_apart(labels):
    """The anti-affinity that many charts give their pods."""
    term = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
    return {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}


def keeps_apart(labels, key="kubernetes.io/hostname"):
    return {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": labels}, "topologyKey": key}]}}


def spread_over(key, labels, **more):
    rule = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return [rule | {"topologyKey": key, "labelSelector": {"matchLabels": labels}} | more]


def crd(group, version, kind, plural, scope="Namespaced"):
    """A stand-in for another project's CRD, with an open schema."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def keeping(name, labels, at_least):
    """A budget by `minAvailable`."""
    return budget(name, labels) | {"spec": {"selector": {"matchLabels": labels}, "minAvailable": at_least}}


def cluster_policy(*units, name="all", namespaces=None, **spec):
    """`namespaces` is its namespaceSelector."""
    spec |= {"units": list(units)} | ({"namespaceSelector": namespaces} if namespaces else {})
    kind = {"apiVersion": "scheduler-extender.local/v1alpha1", "kind": "ClusterResourcePolicy"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def budget(name, labels, allowed=0):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"selector": {"matchLabels": labels}, "maxUnavailable": allowed},
        "status": {"disruptionsAllowed": allowed},
    }


def profile(*kinds, namespaces=("default",)):
    kind = {"apiVersion": "autoscaling.alibabacloud.com/v1alpha1", "kind": "RecommendationProfile"}
    spec = {"controllerKind": list(kinds or ["Deployment"]), "enabledNamespaces": list(namespaces)}
    return kind | {"metadata": {"name": "profile"}, "spec": spec}


def recommendation(name, cpu, memory, namespace="default"):
    """For the container `main` of a Deployment."""
    container = {"containerName": "main", "target": {"cpu": cpu, "memory": memory}}
    return {
        "apiVersion": "autoscaling.alibabacloud.com/v1alpha1",
        "kind": "Recommendation",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}},
        "status": {"recommendResources": {"containerRecommendations": [container]}},
    }


def hpa(name, resource="cpu"):
    target = {"type": "Utilization", "averageUtilization": 70}
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}, "maxReplicas": 9}
    spec["metrics"] = [{"type": "Resource", "resource": {"name": resource, "target": target}}]
    kind = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    return kind | {"metadata": {"name": name, "namespace": "default"}, "spec": spec}
