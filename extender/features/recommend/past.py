"""A workload's history, read at once from cAdvisor's series in a Prometheus."""

import json
import math
from collections import defaultdict

import numpy as np

from extender.features.recommend.history import DAY, DAYS_KEPT
from extender.features.recommend.recommendation import Profiled
from extender.runtime.pacing import in_slices
from extender.runtime.prometheus import Prometheus, Series
from extender.state import Workload

_STEP = 300
_REPLICAS_A_STEP = 20  # a larger workload is read in longer steps, so that an answer stays small
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"  # of which Kubernetes makes hashes and suffixes
_LONGEST_PREFIX = 58  # of a generated name


def pod_names(workload: Workload) -> str:
    """A regular expression. Earlier revisions' pods are long gone, and only their names tell whose they were."""
    if workload.kind == "StatefulSet":
        return workload.name.replace(".", "[.]") + "-[0-9]+"
    prefix = f"{workload.name}-"[:_LONGEST_PREFIX]
    room = (_LONGEST_PREFIX - len(prefix)) * (workload.kind == "Deployment")
    hashes = {f"{_RANDOM}{{{length}}}-" if length < room else f"{_RANDOM}{{{room}}}" for length in range(5, 11)}
    return f"{prefix.replace('.', '[.]')}({'|'.join(sorted(hashes))}){_RANDOM}{{5}}"


async def _by_time(found: list[Series], scale: float) -> dict[str, dict[float, list[float]]]:
    """By container first."""
    points: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
    async for series in in_slices(found):
        of_container = points[series.metric.get("container", "")]
        for at, value in series.values:
            if 0 <= value < 2**60:
                of_container[at].append(value * scale)
    return points


async def read_past(prometheus: Prometheus, profiled: Profiled, replicas: int, now: float) -> Profiled:
    """Adds what came after its last reading."""
    workload = profiled.workload
    step = _STEP * min(math.ceil(max(replicas, 1) / _REPLICAS_A_STEP), 24)
    pods = f'namespace={json.dumps(workload.namespace)},pod=~{json.dumps(pod_names(workload))},container!~"POD|"'
    span = min(max(now - DAYS_KEPT * DAY, profiled.measured_at) + step, now), now, step
    cpu_query = f"max by (pod, container) (rate(container_cpu_usage_seconds_total{{{pods}}}[5m]))"
    memory_query = f"max by (container) (max_over_time(container_memory_working_set_bytes{{{pods}}}[{step}s]))"
    cpu = await _by_time(await prometheus.over(*span, cpu_query), 1000)
    memory = await _by_time(await prometheus.over(*span, memory_query), 1)
    for container in sorted(cpu.keys() & memory.keys(), key=lambda name: max(memory[name], default=0)):
        history = profiled.history_of(container)
        async for at, (peak, *_) in in_slices(sorted(memory[container].items())):
            history.record(at, step, np.array(cpu[container].get(at, ())), peak)
    return profiled
