"""What pods really use, from metrics.k8s.io. It sharpens the estimates, and nothing depends on it."""

import logging
import time
from contextlib import suppress

import msgspec

from extender.features.load.config import LoadConfig
from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import POD_METRICS
from extender.runtime.caches import Poller
from extender.runtime.pacing import in_slices
from extender.state import Cluster, Pod, Workload, load_of_pod

log = logging.getLogger(__name__)

_MOST_PODS_A_SECOND = 500  # on average: a large cluster is polled less often, as each poll lists all its pods


class PodUsageRound:
    """One pass over the pods' metrics."""

    def __init__(self, cluster: Cluster, now: float) -> None:
        self._cluster = cluster
        self._fresh_after = cluster.usage.fresh_after(now)
        self._now = now
        self._uids: dict[str, dict[str, str]] = {}  # by namespace and name, which is all that a reading carries
        self._totals: dict[Workload, tuple[float, float, int]] = {}

    def expect(self, pod: Pod) -> None:
        self._uids.setdefault(pod.namespace, {})[pod.name] = pod.uid

    def record(self, item: objects.PodMetrics) -> None:
        """Raises ValueError."""
        pod = self._cluster.pods.get(self._uids.get(item.namespace, {}).get(item.metadata.name, ""))
        read_at = objects.epoch(item.timestamp, self._now)
        if not (pod and pod.node and item.containers) or read_at <= self._fresh_after or read_at < pod.created:
            return
        cpu, memory = load = load_of_pod(item)
        self._cluster.usage.record_pods(pod.usage_slot, load, self._now)
        if pod.workload and pod.ready and not pod.terminating:  # the others do not serve, and so look idle
            total = self._totals.get(pod.workload, (0, 0, 0))
            self._totals[pod.workload] = total[0] + cpu, total[1] + memory, total[2] + 1

    def finish(self) -> None:
        means = {workload: (cpu / count, memory / count) for workload, (cpu, memory, count) in self._totals.items()}
        self._cluster.estimates.learn(means if self._cluster.config[LoadConfig].learns else {}, self._now)
        self._cluster.usage.finish_pods(self._now)


class PodUsagePoller(Poller):
    name = "pod-usage"

    def __init__(self, client: Client, cluster: Cluster) -> None:
        self._client = client
        self._cluster = cluster
        self._is_failing = False

    def interval(self) -> float:
        return max(self._cluster.config[LoadConfig].pod_poll_interval, len(self._cluster.pods) / _MOST_PODS_A_SECOND)

    async def poll(self) -> None:
        usage_round = PodUsageRound(self._cluster, time.time())
        async for pod in in_slices(list(self._cluster.pods.values())):
            usage_round.expect(pod)
        try:
            async for item in self._client.stream(POD_METRICS.at()):
                with suppress(ValueError):  # that pod is left out
                    usage_round.record(msgspec.convert(item, objects.PodMetrics))
        except ApiError as error:
            if not self._is_failing:
                log.info("no pod metrics (%s); pods are estimated from their requests and limits", error)
            self._is_failing = True
        else:
            self._is_failing = False
            usage_round.finish()
