"""Ends the reservations that no watch event ends, and only on the API server's word: our watch may be the late one."""

import asyncio
import logging
import time

import numpy as np

from extender.kube.client import ApiError, Client
from extender.kube.pods import fence, read_pod
from extender.state import UNKNOWN, Cluster, Reservation, Stage

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 64
_PAUSE_AFTER_ERROR = 2
_REQUEST_LIFETIME = 120  # twice the time after which an API server drops a request


def record_node(cluster: Cluster, reservation: Reservation, node: str) -> None:
    """The API server says that the pod is on this node."""
    if cluster.reservations.is_open(reservation):
        known = cluster.pods.get(reservation.pod.uid)
        if known and known.node:
            cluster.reservations.release(reservation.pod.uid)
        else:
            rows = np.array([cluster.nodes.row_of.get(node, UNKNOWN)])
            cluster.reservations.change(reservation, Stage.BOUND, rows, reservation.unit)
            reservation.lasts_until = time.time() + cluster.config.claims.expiry


class ReservationExpiry:
    def __init__(self, cluster: Cluster, client: Client | None) -> None:
        self._cluster = cluster
        self._client = client
        self._asking: set[Reservation] = set()
        self._error = ""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(min(self._cluster.config.claims.expiry / 2, 0.5))
                for reservation in self._due(time.time()):
                    if reservation not in self._asking and len(self._asking) < _MOST_AT_ONCE:
                        self._asking.add(reservation)
                        tasks.create_task(self._ask_about(reservation))

    def _due(self, now: float) -> list[Reservation]:
        reservations, expiry = self._cluster.reservations, self._cluster.config.claims.expiry
        for reservation in filter(self._cluster.nominations.is_awaited, reservations.open.values()):
            reservation.lasts_until = now + expiry
        in_doubt = [one for one in reservations.open.values() if one.stage is Stage.IN_DOUBT]
        return in_doubt + reservations.overdue(now, expiry)

    async def _ask_about(self, reservation: Reservation) -> None:
        try:
            stage = reservation.stage
            node = await self._node_for_good(self._client, reservation) if self._client else ""
            if node:
                record_node(self._cluster, reservation, node)
            elif self._cluster.reservations.is_open(reservation) and reservation.stage is stage:
                self._cluster.reservations.release(reservation.pod.uid)
        except ApiError as error:
            if error.status != 409 and str(error) != self._error:
                self._error = str(error)
                log.warning("claims are kept until it is known what became of their pods: %s", error)
            await asyncio.sleep(_PAUSE_AFTER_ERROR * (error.status != 409))
        finally:
            self._asking.discard(reservation)

    async def _node_for_good(self, client: Client, reservation: Reservation) -> str:
        """Where the pod is bound. Empty if it is not, and no binding of ours can still land."""
        if (pod := await read_pod(client, reservation.pod)) is None:
            return ""
        if reservation.stage is Stage.IN_DOUBT and pod.metadata.resource_version == reservation.version:
            try:
                await fence(client, reservation.pod, reservation.version)
            except ApiError as error:  # an admission policy may never let us write on this pod
                is_forbidden = error.status in (400, 403, 422)
                if not (is_forbidden and time.time() > reservation.made_at + _REQUEST_LIFETIME):
                    raise
        return pod.spec.node_name
