"""Taints the nodes that are out of IPs, and lets the pods past that must reach them."""

import time
from functools import partial
from typing import Any

import msgspec
from cachetools import TTLCache

from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.controllers.node_marks import IP_TAINTS, Mark, set_ip_taint
from extender.features.autoscaling.marks import IP_TOLERATION, NodeMarks
from extender.features.autoscaling.scale_up.ip_taints import IpTaints, must_pass, need_of
from extender.features.ips.columns import NodeIps
from extender.kube import objects
from extender.kube.client import Client, Write
from extender.kube.resources import DAEMON_SETS, PODS
from extender.runtime.handler import kept_in
from extender.runtime.informer import Informer
from extender.runtime.pacing import in_slices, paced
from extender.runtime.tasks import keep_all_running
from extender.runtime.writes import WriteQueue
from extender.state import Cluster, Pod

_INTERVAL = 0.25


async def _toleration(client: Client, pod: Pod) -> Write | None:
    address, ours = PODS.at(pod.namespace, pod.name), msgspec.to_builtins(IP_TOLERATION)
    found = await client.get(address, dict[str, Any])
    tolerations, version = found["spec"].get("tolerations", []), found["metadata"]["resourceVersion"]
    patch = {"metadata": {"uid": pod.uid, "resourceVersion": version}, "spec": {"tolerations": [*tolerations, ours]}}
    return None if ours in tolerations or found["spec"].get("nodeName") else Write("patch", address, patch)


async def keep_ip_taints(cluster: Cluster, client: Client, writes: WriteQueue) -> None:
    nodes, api, daemon_sets = cluster.nodes, cluster.config.api, dict[str, objects.DaemonSet]()
    ips, marks = cluster[NodeIps], cluster[NodeMarks]
    handler = kept_in(daemon_sets, DAEMON_SETS, objects.DaemonSet, lambda one: one)
    informer = Informer(client, handler, cluster.problems, api.watch_timeout)
    taints, mark = IpTaints(cluster), Mark(IP_TAINTS, partial(set_ip_taint, cluster, client))
    let_past: TTLCache[str, bool] = TTLCache(50_000, 5)

    async def taint() -> None:
        if informer.is_synced or informer.error:  # blind to DaemonSets, we would keep their pods off
            is_asked = cluster[Autoscalers].are_detected and ips.exhausted().any()
            pending = list(cluster.pending.values()) if is_asked else ()
            by_need = {need_of(cluster, pod): pod async for pod in in_slices(pending)}
            is_current = informer.age() <= api.stale_after
            wanted = taints.wanted(daemon_sets, time.time(), by_need.values()) if is_current else set()
            mark.keep(wanted, nodes.named(marks.tainted), writes)

    async def tolerate() -> None:
        async for pod in in_slices(list(cluster.pending.values()) if marks.tainted.any() else ()):
            if pod.uid not in let_past and pod.uid not in cluster.reservations.open and must_pass(cluster, pod):
                let_past[pod.uid] = True
                writes.add("toleration", pod.uid, partial(_toleration, client, pod), urgent=True)

    tainting, tolerating = partial(paced, taint, _INTERVAL), partial(paced, tolerate, _INTERVAL)
    await keep_all_running({"daemonsets": informer.run, "ip-taints": tainting, "tolerations": tolerating})
