"""Has the owner replace a pod that its unit affinity keeps Pending, or else says so in an event."""

import time

from cachetools import TTLCache

from extender.features.feature import Runtime
from extender.features.resource_policy.stranded import is_outdated, is_stranded, objection
from extender.kube.client import ApiError
from extender.kube.pods import read_pod
from extender.moves.candidate import Candidate
from extender.moves.config import MovesConfig
from extender.moves.proposal import Strategy, propose
from extender.runtime.pacing import in_slices, paced
from extender.scheduling import unit_affinity
from extender.state import Cluster, Pod, Workload

_INTERVAL = 2
_MOST_PER_WORKLOAD = 20  # in a round
_REMEMBERED_SECONDS, _LEFT_SECONDS = 600, 60
_STRATEGY = Strategy("unit-affinity", "EvictedForUnitAffinity")
_CAUSE = "Its node affinity, which cannot be changed, does not name the units of its ResourcePolicy as they are now"


class StrandedPods:
    def __init__(self, cluster: Cluster, runtime: Runtime) -> None:
        self._cluster = cluster
        self._runtime = runtime
        # By the units that were due: the replicas that there were at the first eviction, by UID.
        self._originals: TTLCache[tuple[Workload, str], set[str]] = TTLCache(5000, _REMEMBERED_SECONDS)
        self._left: TTLCache[str, bool] = TTLCache(50_000, _LEFT_SECONDS)

    async def run(self) -> None:
        await paced(self._round, _INTERVAL)

    async def _round(self) -> None:
        cluster, outdated = self._cluster, dict[Workload | str, list[Pod]]()
        async for pod in in_slices(list(cluster.pending.values())):
            if is_outdated(cluster, pod):
                outdated.setdefault(pod.workload or pod.uid, []).append(pod)
        async for pods in in_slices(outdated.values()):
            await self._replace(pods)

    async def _replace(self, pods: list[Pod]) -> None:
        """One goes first, and the rest only if its replacement shows that the webhook is reached."""
        cluster, workload = self._cluster, pods[0].workload
        key = workload and (workload, repr(unit_affinity.due(cluster, pods[0]).units))
        originals = self._originals.get(key) if key else None
        replicas = {one.uid for one in cluster.replicas.get(workload, ())} if workload else set()
        if originals and replicas <= originals:
            return
        is_vain = originals is not None and any(pod.uid not in originals for pod in pods)
        for pod in [pod for pod in pods if pod.uid not in self._left][: _MOST_PER_WORKLOAD if originals else 1]:
            if cluster.pending.get(pod.uid) is not pod or not is_stranded(cluster, pod, time.time()):
                return
            self._left[pod.uid] = True
            if why := "the webhook did not reach the last replacement" if is_vain else await self._evict(pod):
                message = f"{_CAUSE}. Recreate it: {why}"
                self._runtime.events.record(pod, "Warning", "OutdatedUnitAffinity", message, news=why)
            elif key:
                self._originals.setdefault(key, replicas)

    async def _evict(self, pod: Pod) -> str | None:
        """Returns why not."""
        cluster, now = self._cluster, time.time()
        try:
            if (source := await read_pod(self._runtime.client, pod)) is None or source.spec.node_name:
                return None
        except ApiError as error:
            return f"its eviction failed: {error}"
        if why := "rebalance.dryRun is set" if cluster.config[MovesConfig].dry_run else objection(pod, source, now):
            return why
        candidate, why = Candidate(pod, source, pod.resources.estimate), f"{_CAUSE}, so its owner replaces it"
        failure = await self._runtime.mover.carry_out(propose(cluster, _STRATEGY, candidate, None, why, now))
        if failure and failure.status == 409:  # it has changed meanwhile
            self._left.pop(pod.uid, None)
            return None
        return f"its eviction failed: {failure}" if failure else None
