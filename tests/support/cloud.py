"""Snapshots of a cluster in a cloud, whose nodes each cost 730 a month."""

import json

from extender.features.registry import Config
from extender.tools.simulate.compare import read_setting
from extender.tools.simulate.savings.savings import savings_of
from tests.support import build
from tests.support.scene import READY

A_NODE = 730
PRICED = {"prices": {"instanceTypes": {"m5.2xlarge": 1}, "spotDiscount": 50}}
ON_EKS = {"eks.amazonaws.com/nodegroup": "main", "node.kubernetes.io/instance-type": "m5.2xlarge"}


def nodes(count, labels=ON_EKS, **options):
    return [build.node(f"n{number}", labels, cpu=8, memory="32Gi", **options) for number in range(count)]


def deployed(app, on, cpu=1, uses=0.2, namespace="default", meta=None, labels=None, **spec):
    """A Deployment's pods on these nodes, each with its reading."""
    meta = build.owned_by("ReplicaSet", f"{app}-5d9c7") | {"namespace": namespace} | (meta or {})
    labels, found = {"app": app, "pod-template-hash": "5d9c7"} | (labels or {}), []
    for index, name in enumerate(on):
        pod = build.pod(f"{app}-{index}", labels, cpu=cpu, memory="1Gi", on=name, meta=meta, status=READY, **spec)
        reading = build.pod_reading(f"{app}-{index}", uses, "500Mi")
        found += [pod, reading | {"metadata": {"name": f"{app}-{index}", "namespace": namespace}}]
    return found


def with_readings(*manifests):
    """Each node uses what its pods do."""
    used = {one["metadata"]["name"]: 0 for one in manifests if one["kind"] == "Node"}
    node_of = {one["metadata"]["name"]: one["spec"].get("nodeName") for one in manifests if one["kind"] == "Pod"}
    for one in (one for one in manifests if one["kind"] == "PodMetrics"):
        used[node_of[one["metadata"]["name"]]] += float(one["containers"][0]["usage"]["cpu"])
    readings = (build.reading(name, round(cores, 3), "8Gi") for name, cores in used.items())
    return {"apiVersion": "v1", "kind": "List", "items": [*manifests, *readings]}


def saved(folder, snapshot):
    (file := folder / "snapshot.json").write_text(json.dumps(snapshot))
    return file


def savings(folder, snapshot, pilot=(), config=PRICED):
    return savings_of(read_setting(None, [saved(folder, snapshot)], Config.model_validate(config), None, pilot))
