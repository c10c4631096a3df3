"""One reading of every container of the profiled workloads."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import msgspec
import numpy as np

from extender.features.recommend.recommendation import Profiled
from extender.kube import objects
from extender.kube.client import Client
from extender.kube.quantity import amounts
from extender.kube.resources import POD_METRICS
from extender.runtime.pacing import in_slices
from extender.state import Cluster, Pod, Workload

_LONGEST_STEP = 3  # in intervals; a longer gap does not count as history


async def sample(cluster: Cluster, client: Client, profiled: Mapping[Workload, Profiled], interval: float) -> None:
    """Raises ApiError."""
    pods: dict[str, dict[str, Pod]] = defaultdict(dict)  # by namespace and name, which is all that a reading carries
    async for workload in in_slices(list(profiled)):
        pods[workload.namespace].update((pod.name, pod) for pod in cluster.replicas.get(workload, ()))
    now = time.time()
    cpu, memory = defaultdict[tuple[Workload, str], list[int]](list), dict[tuple[Workload, str], int]()
    async for listed in client.stream(POD_METRICS.at(next(iter(pods)) if len(pods) == 1 else "")):
        with suppress(ValueError):  # that pod is left out
            item = msgspec.convert(listed, objects.PodMetrics)
            pod, read_at = pods.get(item.namespace, {}).get(item.metadata.name), objects.epoch(item.timestamp, now)
            if not (pod and pod.workload) or read_at <= cluster.usage.fresh_after(now) or read_at < pod.created:
                continue
            for container in item.containers:
                used, key = amounts(container.usage, "usage"), (pod.workload, container.name)
                cpu[key].append(used.get("cpu", 0))
                memory[key] = max(memory.get(key, 0), used.get("memory", 0))
    async for (workload, name), peak in in_slices(memory.items()):
        if workload in profiled:
            history = profiled[workload].history_of(name)
            seconds = now - history.at if 0 < now - history.at < _LONGEST_STEP * interval else interval
            history.record(now, seconds, np.array(cpu[workload, name]), peak)
    async for one in in_slices(list(profiled.values())):  # a pod that is killed again and again has no reading
        for pod in cluster.replicas.get(one.workload, ()):
            one.note_oom_kills(pod)
