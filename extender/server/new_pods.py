"""What the webhook changes in a new pod, to spare workloads their edits."""

from collections.abc import Iterator
from typing import Any

import msgspec

from extender.features.cache import locality
from extender.features.cache.affinity import with_cache_affinity
from extender.kube import objects
from extender.kube.convert import convert
from extender.kube.resources import DATASETS, POLICIES, PVCS
from extender.scheduling import unit_affinity
from extender.state.cluster import Cluster
from extender.state.config import DEFAULT_SCHEDULER, SAMPLED_SUFFIX
from extender.state.nodes.nodes import IP_TAINT, VIRTUAL_TAINT
from extender.state.pods.pods import IGNORE_LABEL, STEERED, UNIT_AFFINITY, Pod, reduce_pod

Json = dict[str, Any]


def _add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


def _wants_fluid_affinity(pod: Pod) -> bool:
    def says(prefix: str) -> bool:
        return pod.labels.get(f"{prefix}.fluid.io/inject") == "true"

    return says("fuse.serverful") and not says("serverless") and not says("done.sidecar")


def _changes(cluster: Cluster, pod: Pod, raw_pod: Json) -> Iterator[Json]:
    config, spec, raw_spec = cluster.config, pod.spec, raw_pod["spec"]
    ours = config.scheduler_name or DEFAULT_SCHEDULER
    policy, needs = cluster.policies.governing(pod), locality.needs_of(cluster, pod)
    scheduler = spec.scheduler_name
    if scheduler == DEFAULT_SCHEDULER and config.scheduler_name and config.webhook.set_scheduler_name:
        # A PVC that we have not seen yet could turn out to be a dataset.
        knows_pvcs = all(f"{pod.namespace}/{name}" in cluster.datasets.pvcs for name in spec.pvc_names)
        is_plain = knows_pvcs and not (policy or needs.datasets or cluster.unread & {POLICIES, PVCS, DATASETS})
        # kube-scheduler takes a group only if all of it names one profile.
        may_sample = config.webhook.use_sampled_profile and is_plain and not pod.is_in_a_group
        scheduler = ours + SAMPLED_SUFFIX * may_sample
        yield _add("/spec/schedulerName", scheduler)
    is_ours = scheduler in (ours, ours + SAMPLED_SUFFIX)
    # Only for our pods: another scheduler would take the toleration as leave to ignore the unit order.
    goes_virtual = is_ours and policy and any(unit.is_virtual for unit in policy.spec.units)
    passes_ip_taint = cluster.autoscalers.are_steered and config.autoscaling.ip_taint and not pod.needs_ip
    tolerations = [
        {"key": taint.key, "operator": "Exists", "effect": taint.effect}
        for taint, is_due in ((VIRTUAL_TAINT, goes_virtual), (IP_TAINT, passes_ip_taint))
        if is_due and not any(toleration.tolerates(taint) for toleration in spec.tolerations)
    ]
    if tolerations:
        yield _add("/spec/tolerations", [*(raw_spec.get("tolerations") or ()), *tolerations])
    node_affinity = spec.affinity.node_affinity
    notes = {STEERED: "true"} if is_ours and cluster.autoscalers.are_steered and (policy or needs.required) else {}
    if is_ours and (note := unit_affinity.due(cluster, pod)) != unit_affinity.given(pod):
        node_affinity = msgspec.structs.replace(node_affinity, required=note.required())
        notes[UNIT_AFFINITY] = msgspec.json.encode(note).decode()
    elif not is_ours and _wants_fluid_affinity(pod):
        node_affinity = with_cache_affinity(cluster, needs, node_affinity)
    if notes:
        yield _add("/metadata/annotations", ((raw_pod.get("metadata") or {}).get("annotations") or {}) | notes)
    if node_affinity != spec.affinity.node_affinity:
        affinity = raw_spec.get("affinity") or {}
        yield _add("/spec/affinity", affinity | {"nodeAffinity": msgspec.to_builtins(node_affinity)})


def patch_for(cluster: Cluster, namespace: str, raw_pod: Any) -> list[Json]:
    source = convert(raw_pod, objects.Pod)
    source.metadata.namespace = source.metadata.namespace or namespace
    pod = reduce_pod(source)
    if pod.node or pod.labels.get(IGNORE_LABEL) == "true":
        return []
    return list(_changes(cluster, pod, raw_pod))
