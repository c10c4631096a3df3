"""The benchmarks' cluster: objects of realistic size, made on demand from their numbers."""

import time
from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import Any

import numpy as np
import orjson

from extender.features.recommend.objects import RECOMMENDATIONS
from extender.features.recommend.recommendation import HISTORY_ANNOTATION, Profiled
from extender.kube import objects
from extender.kube.convert import convert
from extender.state import Workload
from extender.state.units.policies import parse_policy
from extender.tools.manifests import manifest_of
from tests.support import build

Json = dict[str, Any]

CONFIG = {"load": {"thresholds": {"cpu": 65, "memory": 95}}}
IN_FLIGHT = 8  # wrk binds nothing, so a request takes over an earlier one's UID, which ends that reservation
WORKLOADS_A_NAMESPACE = 100
_IMAGE = "example.com/team/application:2025.01.01-1a2b3c4"
_LONG_AGO = "2025-01-01T00:00:00Z"


def node_name(number: int) -> str:
    return f"node-{number:05}.pool.local"


def pool_of(number: int) -> str:
    return "own" if number % 5 < 3 else "cloud"


def lacks_ips(number: int) -> bool:
    return number % 50 == 7


def cores_used(number: int) -> int:
    """Of 64. About one node in seven is above the threshold."""
    return 8 + number * 7919 % 40


def namespace_of(workload: int) -> str:
    return f"team-{workload // WORKLOADS_A_NAMESPACE}" if workload >= WORKLOADS_A_NAMESPACE else "default"


def _revision(workload: int) -> str:
    return f"{workload * 2654435761 % 2**40:x}"


def _fields(*names: str) -> Json:
    return {f"f:{name}": {} for name in names}


def _pod_template() -> Json:
    """As a Deployment's running pod comes from the API server, with placeholders."""
    env = [{"name": f"SETTING_{index}", "value": f"https://service-{index}.internal/api"} for index in range(8)]
    mount = {"name": "token", "readOnly": True, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}
    image = _IMAGE
    container = {
        "name": "main",
        "image": image,
        "env": env,
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
        "volumeMounts": [mount],
        "terminationMessagePath": "/dev/termination-log",
        "imagePullPolicy": "IfNotPresent",
    }
    kinds = "PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"
    spec_fields = {f'k:{{"name":"{one["name"]}"}}': {".": {}} | _fields("name", "value") for one in env}
    status_fields = {
        f'k:{{"type":"{kind}"}}': _fields("lastProbeTime", "lastTransitionTime", "status") for kind in kinds
    }
    authors = {
        "kube-controller-manager": {"f:spec": {"f:containers": _fields(*container) | {"f:env": spec_fields}}},
        "kubelet": {"f:status": {"f:conditions": status_fields} | _fields("containerStatuses", "hostIP", "podIP")},
    }
    grace = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    sources = [{"serviceAccountToken": {"path": "token"}}, {"configMap": {"name": "kube-root-ca.crt"}}]
    return {
        "metadata": {
            "name": "%(app)b-%(hash)b-%(number)d",
            "namespace": "%(namespace)b",
            "uid": "00000000-0000-4000-8000-%(number)012d",
            "resourceVersion": "%(version)d",
            "creationTimestamp": _LONG_AGO,
            "labels": {"app": "%(app)b", "pod-template-hash": "%(hash)b", "team": "%(namespace)b", "tier": "backend"},
            "annotations": {"prometheus.io/scrape": "true", "checksum/config": "c" * 64, "MARKS": ""},
            **build.owned_by("ReplicaSet", "%(app)b-%(hash)b"),
            "managedFields": [
                {"manager": name, "operation": "Update", "time": _LONG_AGO, "fieldsType": "FieldsV1", "fieldsV1": owned}
                for name, owned in authors.items()
            ],
        },
        "spec": {
            "nodeName": "%(node)b",
            "containers": [container],
            "volumes": [{"name": "token", "projected": {"sources": sources, "defaultMode": 420}}],
            "tolerations": [{"key": f"node.kubernetes.io/{key}"} | grace for key in ("not-ready", "unreachable")],
            "restartPolicy": "Always",
            "dnsPolicy": "ClusterFirst",
            "serviceAccountName": "default",
            "schedulerName": "default-scheduler",
            "priority": 0,
        },
        "status": {
            "phase": "Running",
            "conditions": [
                {"type": kind, "status": "True", "lastProbeTime": None, "lastTransitionTime": _LONG_AGO}
                for kind in kinds
            ],
            "hostIP": "10.0.0.1",
            "podIP": "10.1.0.1",
            "startTime": _LONG_AGO,
            "qosClass": "Burstable",
            "containerStatuses": [
                {
                    "name": "main",
                    "state": {"running": {"startedAt": _LONG_AGO}},
                    "ready": True,
                    "restartCount": 0,
                    "image": image,
                    "imageID": f"{image}@sha256:{'d' * 64}",
                    "containerID": f"containerd://{'e' * 64}",
                    "volumeMounts": [mount],
                }
            ],
        },
    }


_POD = orjson.dumps(_pod_template()).replace(b',"MARKS":""', b"%(marks)b")


@dataclass(frozen=True)
class World:
    """Workload n has policy n, if there are that many policies."""

    nodes: int
    pods: int = 0
    policies: int = 50
    datasets: int = 20
    replicas: int = 30

    @cached_property
    def _caches(self) -> dict[int, dict[str, str]]:
        labels: dict[int, dict[str, str]] = {}
        for dataset in range(self.datasets):
            for number in Random(dataset).sample(range(dataset % 3, self.nodes, 3), 10):
                labels.setdefault(number, {}).update(build.cached(f"data-{dataset}"))
        return labels

    def node(self, number: int) -> Json:
        labels = {"pool": pool_of(number), build.REGION: "north", "kubernetes.io/os": "linux"}
        labels |= {f"example.com/label-{index}": "value" for index in range(8)} | self._caches.get(number, {})
        has_ips = str(not lacks_ips(number))
        node = build.node(
            node_name(number), labels, cpu=64, memory="256Gi", ips=110, zone=f"zone-{number % 3}", SufficientIP=has_ips
        )
        return node | {"status": node["status"] | {"images": self._images(number) if self.pods else []}}

    def _images(self, number: int) -> list[Json]:
        """Fifty, as a kubelet lists at most: ten that all nodes have, and those of workloads."""
        of_workloads = Random(number).sample(range(max(self.workloads, 40)), 40)
        names = [_IMAGE, *(f"example.com/agent-{index}:1" for index in range(9))]
        names += [f"example.com/team/app-{workload}:2025.01.01-1a2b3c4" for workload in of_workloads]
        return [
            {"names": [f"{name.partition(':')[0]}@sha256:{'f' * 64}", name], "sizeBytes": 3 * 10**8} for name in names
        ]

    @property
    def workloads(self) -> int:
        return self.pods // self.replicas

    def service(self, workload: int) -> Json:
        return build.service(f"app-{workload}", {"app": f"app-{workload}"}, namespace_of(workload))

    def reading(self, number: int) -> Json:
        return build.reading(node_name(number), cores_used(number), "80Gi", at=time.time())

    def pod_reading(self, number: int) -> Json:
        workload = number // self.replicas
        reading = build.pod_reading(
            f"app-{workload}-{_revision(workload)}-{number}",
            f"{10**8 + number * 997}n",
            f"{300_000 + number}Ki",
            time.time(),
        )
        reading["metadata"] |= {
            "namespace": namespace_of(workload),
            "labels": {"app": f"app-{workload}", "tier": "backend"},
        }
        return reading

    def recommendation(self, workload: int) -> Json:
        """With a day of history for two containers, and due for a write."""
        profiled, random = Profiled(Workload(namespace_of(workload), "Deployment", f"app-{workload}")), Random(workload)
        for name in ("main", "proxy"):
            cpu = np.array([random.lognormvariate(5, 1) for _ in range(100)])
            profiled.history_of(name).record(time.time() - 7200, 86400, cpu, 2**29)
        made = manifest_of(RECOMMENDATIONS, profiled.recommendation(86400, ()))
        made["metadata"]["annotations"] = {HISTORY_ANNOTATION: profiled.checkpoint()}
        return made

    def policy(self, number: int) -> Json:
        meta = {"namespace": namespace_of(number), "uid": f"policy-{number}"}
        units = build.unit("own", 100_000), build.unit("cloud")
        return build.policy(*units, name=f"app-{number}", selector={"app": f"app-{number}"}, meta=meta)

    def pvc(self, number: int) -> Json:
        return build.pvc(f"data-{number}")

    def dataset(self, number: int) -> Json:
        return build.dataset(f"data-{number}")

    @cached_property
    def _stamps(self) -> list[list[str]]:
        return [
            parse_policy(convert(self.policy(one), objects.ResourcePolicy)).unit_ids for one in range(self.policies)
        ]

    def pod(self, number: int, version: int = 1, *, bound: bool = True) -> bytes:
        workload, node, marks = number // self.replicas, number % self.nodes, ""
        if workload < self.policies:
            unit = pool_of(node) == "cloud"
            marks = f',"{build.STAMP}":"{self._stamps[workload][unit]}","{build.COST}":"{100 - unit}"'
        return _POD % {
            b"number": number,
            b"version": version,
            b"app": b"app-%d" % workload,
            b"hash": _revision(workload).encode(),
            b"namespace": namespace_of(workload).encode(),
            b"node": node_name(node).encode() * bound,
            b"marks": marks.encode(),
        }

    def request(self, number: int) -> Json:
        """A new pod with a policy and a dataset, offered nearly all the nodes, in an order of its own."""
        random = Random(number)
        pod = orjson.loads(self.pod(10**9 + number, bound=False)) | {"status": {"phase": "Pending"}}
        pod["metadata"] |= {
            "namespace": "default",
            "labels": {"app": f"app-{random.randrange(min(self.policies, 50))}"},
        }
        del pod["metadata"]["managedFields"]  # as kube-scheduler's informer does
        pod["metadata"]["uid"] = f"in-flight-{number % IN_FLIGHT}"
        source = {"claimName": f"data-{random.randrange(self.datasets)}"}
        pod["spec"]["volumes"].append({"name": "data", "persistentVolumeClaim": source})
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = f"{random.randrange(1, 10)}00m"
        offered = random.sample(range(self.nodes), self.nodes - random.randrange(self.nodes // 50 + 1))
        return {"Pod": pod, "Nodes": None, "NodeNames": list(map(node_name, offered))}
