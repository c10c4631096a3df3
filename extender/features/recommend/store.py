"""Keeps the Recommendations in the cluster, and with them the history, at a bounded rate."""

import logging
import math
from typing import NamedTuple

import msgspec
from aiolimiter import AsyncLimiter

from extender.features.recommend.objects import RECOMMENDATIONS, WORKLOADS, Recommendation
from extender.features.recommend.reading import readable
from extender.features.recommend.recommendation import HISTORY_ANNOTATION, OURS, Profiled
from extender.kube import objects
from extender.kube.client import Client, Write, ignoring
from extender.kube.objects import Json
from extender.kube.quantity import amounts
from extender.runtime.writes import WriteQueue
from extender.state import Workload

log = logging.getLogger(__name__)

_WRITES_A_SECOND = 10
_REAL_CHANGE = 0.1


class Gist(NamedTuple):
    """What is worth a write of its own when it changes."""

    facts: int  # a hash of all but the targets
    targets: tuple[int, ...]

    @classmethod
    def of(cls, one: Recommendation) -> "Gist":
        """Raises ValueError."""
        facts = (
            *((each.container_name, each.scaled_on) for each in one.containers),
            *((each.type, each.status) for each in one.status.conditions),
        )
        targets = (amount for each in one.containers for amount in amounts(each.target, "target").values())
        return cls(hash(facts), tuple(targets))

    def differs_from(self, other: "Gist") -> bool:
        pairs = zip(self.targets, other.targets, strict=False)
        return self.facts != other.facts or not all(math.isclose(*pair, rel_tol=_REAL_CHANGE) for pair in pairs)


class Stored(NamedTuple):
    gist: Gist
    measured_at: float


class Store:
    def __init__(self, client: Client, writes: WriteQueue) -> None:
        self._client, self._writes = client, writes
        self._limiter = AsyncLimiter(_WRITES_A_SECOND, 1)
        self.stored: dict[Workload, Stored] = {}
        self.foreign: set[Workload] = set()  # another program recommends for them, as ACK does

    async def load(self, profiled: dict[Workload, Profiled]) -> None:
        """Adds the histories that we lack, and drops those whose Recommendation was deleted. Raises ApiError."""
        stored, foreign = {}, set()
        async for one in readable(self._client, RECOMMENDATIONS.at(), Recommendation):
            workload, found = one.workload, Profiled(one.workload)
            if not (OURS.items() <= one.metadata.labels.items() and one.metadata.name == found.name):
                foreign.add(workload)
                continue
            try:
                found.restore(one.metadata.annotations.get(HISTORY_ANNOTATION, ""))
                stored[workload] = Stored(Gist.of(one), found.measured_at)
            except (ValueError, RecursionError) as error:
                log.warning("the history in the Recommendation %s cannot be read: %s", one.key, error)
                stored[workload] = Stored(Gist(0, ()), 0)
            if workload not in self.stored:
                profiled[workload] = found
        for workload in self.stored.keys() - stored.keys():
            profiled.pop(workload, None)
        self.stored, self.foreign = stored, foreign

    async def save(self, profiled: Profiled, recommendation: Recommendation) -> None:
        """Raises ApiError."""
        workload, body = profiled.workload, _manifest(recommendation, profiled)
        saved = Stored(Gist.of(recommendation), profiled.measured_at)
        await self._limiter.acquire()
        if workload in self.stored:
            await self._send(Write("patch", RECOMMENDATIONS.at(workload.namespace, profiled.name), body))
        else:
            body["metadata"]["ownerReferences"] = [await self._owner(workload)]
            with ignoring(409):  # the answer to an earlier try was lost
                await self._send(Write("create", RECOMMENDATIONS.at(workload.namespace), body))
        self.stored[workload] = saved

    async def _owner(self, workload: Workload) -> Json:
        """So that the Recommendation goes with its workload."""
        owner = await self._client.get(WORKLOADS[workload.kind].at(workload.namespace, workload.name), objects.Object)
        return {"apiVersion": "apps/v1", "kind": workload.kind, "name": workload.name, "uid": owner.metadata.uid}

    async def delete(self, workload: Workload) -> None:
        """Raises ApiError."""
        await self._limiter.acquire()
        with ignoring(404):
            await self._send(Write("delete", RECOMMENDATIONS.at(workload.namespace, Profiled(workload).name), {}))
        del self.stored[workload]

    async def _send(self, write: Write) -> None:
        await self._writes.send("recommendation", write)


def _manifest(recommendation: Recommendation, profiled: Profiled) -> Json:
    """It serves as a merge patch too, so an empty list is spelled out."""
    body: Json = msgspec.to_builtins(recommendation)
    body["metadata"]["annotations"] = {HISTORY_ANNOTATION: profiled.checkpoint()}
    body["status"]["recommendResources"] = {"containerRecommendations": msgspec.to_builtins(recommendation.containers)}
    return {"apiVersion": RECOMMENDATIONS.api_version, "kind": RECOMMENDATIONS.kind} | body
