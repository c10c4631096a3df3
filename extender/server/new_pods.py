"""What the webhook changes in a new pod, to spare workloads their edits."""

from collections.abc import Iterator
from typing import Any

import msgspec

from extender.features.feature import Features, NewPod
from extender.kube import objects
from extender.kube.convert import convert
from extender.kube.objects import Json
from extender.state import DEFAULT_SCHEDULER, IGNORE_LABEL, SAMPLED_SUFFIX, Cluster, Pod, profiles_of, reduce_pod


def _add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


def _changes(cluster: Cluster, pod: Pod, raw_pod: Json, only_if_batch: bool) -> Iterator[Json]:
    config, spec, raw_spec = cluster.config, pod.spec, raw_pod["spec"]
    ours = config.scheduler_name or DEFAULT_SCHEDULER
    scheduler, features = spec.scheduler_name, cluster[Features]
    if scheduler == DEFAULT_SCHEDULER and config.scheduler_name and config.webhook.set_scheduler_name:
        # kube-scheduler takes a group only if all of it names one profile.
        needs_every_node = pod.is_in_a_group or any(one.needs_every_node(pod) for one in features)
        scheduler = ours + SAMPLED_SUFFIX * (config.webhook.use_sampled_profile and not needs_every_node)
    new = NewPod(pod, scheduler in profiles_of(ours), spec.affinity.node_affinity)
    for feature in features:
        feature.mutate_pod(new)
    if only_if_batch and not new.patch:
        return
    if scheduler != spec.scheduler_name:
        yield _add("/spec/schedulerName", scheduler)
    yield from new.patch
    barring = (taint for taint in new.tolerated if not any(one.tolerates(taint) for one in spec.tolerations))
    if tolerations := [{"key": taint.key, "operator": "Exists", "effect": taint.effect} for taint in barring]:
        yield _add("/spec/tolerations", [*(raw_spec.get("tolerations") or ()), *tolerations])
    if new.annotations:
        annotations = (raw_pod.get("metadata") or {}).get("annotations") or {}
        yield _add("/metadata/annotations", annotations | new.annotations)
    if new.node_affinity != spec.affinity.node_affinity:
        affinity = raw_spec.get("affinity") or {}
        yield _add("/spec/affinity", affinity | {"nodeAffinity": msgspec.to_builtins(new.node_affinity)})


def patch_for(cluster: Cluster, namespace: str, raw_pod: Any, *, only_if_batch: bool = False) -> list[Json]:
    """`only_if_batch` is for a pod that we see only for its label, in a namespace that does not come through us."""
    source = convert(raw_pod, objects.Pod)
    source.metadata.namespace = source.metadata.namespace or namespace
    pod = reduce_pod(source)
    if pod.node or pod.labels.get(IGNORE_LABEL) == "true":
        return []
    return list(_changes(cluster, pod, raw_pod, only_if_batch))
