"""Ends the claims that no watch event ends, and only on the API server's word: our watch may be the late one."""

import asyncio
import logging
import time

import numpy as np

from extender.kube.client import ApiError, Client
from extender.kube.pods import fence, read_pod
from extender.state.cluster import Cluster
from extender.state.nodes.rows import UNKNOWN
from extender.state.reservations.claims import Claim, Stage

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 64
_PAUSE_AFTER_FAULT = 2
_REQUEST_LIFETIME = 120  # twice the time after which an API server drops a request


def record_node(cluster: Cluster, claim: Claim, node: str) -> None:
    """The API server says that the pod is on this node."""
    if cluster.claims.is_open(claim):
        known = cluster.pods.get(claim.pod.uid)
        if known and known.node:
            cluster.claims.release(claim.pod.uid)
        else:
            cluster.claims.change(claim, Stage.BOUND, np.array([cluster.nodes.row_of.get(node, UNKNOWN)]), claim.seat)
            claim.lasts_until = time.time() + cluster.config.claims.expiry


class ClaimExpiry:
    def __init__(self, cluster: Cluster, client: Client | None) -> None:
        self._cluster = cluster
        self._client = client
        self._asking: set[Claim] = set()
        self._fault = ""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(min(self._cluster.config.claims.expiry / 2, 0.5))
                for claim in self._due(time.time()):
                    if claim not in self._asking and len(self._asking) < _MOST_AT_ONCE:
                        self._asking.add(claim)
                        tasks.create_task(self._ask_about(claim))

    def _due(self, now: float) -> list[Claim]:
        claims, expiry = self._cluster.claims, self._cluster.config.claims.expiry
        for claim in filter(self._cluster.holds.is_awaited, claims.open.values()):
            claim.lasts_until = now + expiry
        return [claim for claim in claims.open.values() if claim.stage is Stage.IN_DOUBT] + claims.overdue(now, expiry)

    async def _ask_about(self, claim: Claim) -> None:
        try:
            stage = claim.stage
            node = await self._node_for_good(self._client, claim) if self._client else ""
            if node:
                record_node(self._cluster, claim, node)
            elif self._cluster.claims.is_open(claim) and claim.stage is stage:
                self._cluster.claims.release(claim.pod.uid)
        except ApiError as error:
            if error.status != 409 and str(error) != self._fault:
                self._fault = str(error)
                log.warning("claims are kept until it is known what became of their pods: %s", error)
            await asyncio.sleep(_PAUSE_AFTER_FAULT * (error.status != 409))
        finally:
            self._asking.discard(claim)

    async def _node_for_good(self, client: Client, claim: Claim) -> str:
        """Where the pod is bound. Empty if it is not, and no binding of ours can still land."""
        if (pod := await read_pod(client, claim.pod)) is None:
            return ""
        if claim.stage is Stage.IN_DOUBT and pod.metadata.resource_version == claim.version:
            try:
                await fence(client, claim.pod, claim.version)
            except ApiError as error:  # an admission policy may never let us write on this pod
                is_forbidden = error.status in (400, 403, 422)
                if not (is_forbidden and time.time() > claim.made_at + _REQUEST_LIFETIME):
                    raise
        return pod.spec.node_name
