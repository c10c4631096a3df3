"""Ends overdue claims, but only on the API server's word: our watch may be the one that is late."""

import asyncio
import logging
import time
from dataclasses import replace

import numpy as np

from extender.cluster.claims import Claim, Stage
from extender.cluster.rows import UNKNOWN
from extender.cluster.state import Cluster
from extender.kube.client import ApiError, Client
from extender.kube.pods import node_of

log = logging.getLogger(__name__)

_BINDING_SECONDS = 10  # longer than a bind call can last


def _due(cluster: Cluster, now: float) -> list[Claim]:
    claims = cluster.claims
    in_doubt = [one for one in claims.open.values() if one.stage is Stage.BINDING]
    overdue = claims.overdue(now, cluster.config.claims.expiry)
    return [one for one in in_doubt if one.made_at < now - _BINDING_SECONDS] + [
        one for one in overdue if one.stage is not Stage.BINDING
    ]


async def expire_claims(cluster: Cluster, client: Client | None) -> None:
    while True:
        await asyncio.sleep(min(cluster.config.claims.expiry / 2, 0.5))
        try:
            for claim in _due(cluster, time.time()):
                pod = claim.pod
                node = await node_of(client, pod) if client else ""
                if cluster.claims.open.get(pod.uid) is not claim:
                    continue
                cluster.claims.release(pod.uid)
                if node and not (pod.uid in cluster.pods and cluster.pods[pod.uid].node):
                    rows = np.array([cluster.nodes.row_of.get(node, UNKNOWN)])
                    cluster.claims.put(replace(claim, rows=rows, made_at=time.time(), stage=Stage.BOUND))
        except ApiError as error:
            log.warning("overdue claims are kept until their pods can be read: %s", error)
            await asyncio.sleep(2)
