"""Ends overdue claims, but only on the API server's word: our watch may be the one that is late."""

import asyncio
import logging
import time
from dataclasses import replace

import numpy as np

from extender.cluster.claims import Claim, Stage
from extender.cluster.nodes import UNKNOWN
from extender.cluster.state import Cluster
from extender.kube import objects
from extender.kube.client import ApiError, Client
from extender.kube.resources import PODS

log = logging.getLogger(__name__)

_BINDING_SECONDS = 10  # longer than a bind call can last


async def node_of(client: Client, namespace: str, name: str, uid: str) -> str:
    """Where the API server says that the pod is bound; empty if it is pending, finished or gone."""
    try:
        pod = await client.get(PODS.at(namespace, name), objects.Pod)
    except ApiError as error:
        if error.status == 404:
            return ""
        raise
    return pod.spec.node_name if pod.uid == uid and pod.status.phase not in ("Succeeded", "Failed") else ""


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
                node = await node_of(client, pod.namespace, pod.name, pod.uid) if client else ""
                if cluster.claims.open.get(pod.uid) is not claim:
                    continue
                cluster.claims.release(pod.uid)
                if node and not (pod.uid in cluster.pods and cluster.pods[pod.uid].node):
                    rows = np.array([cluster.nodes.row_of.get(node, UNKNOWN)])
                    cluster.claims.put(replace(claim, rows=rows, made_at=time.time(), stage=Stage.BOUND))
        except ApiError as error:
            log.warning("overdue claims are kept until their pods can be read: %s", error)
            await asyncio.sleep(2)
