"""The leader's jobs for autoscaling, as the config switches them on."""

from functools import partial

from extender import metrics
from extender.features.autoscaling.controllers.ip_taints import keep_ip_taints
from extender.features.autoscaling.controllers.kept_nodes import KeptNodes
from extender.features.autoscaling.controllers.stand_ins import StandIns
from extender.kube.client import Client
from extender.runtime.events import Events
from extender.runtime.tasks import Job, keep_all_running
from extender.runtime.writes import WriteQueue
from extender.state.cluster import Cluster
from extender.state.reservations.claims import Claim


class Autoscaling:
    def __init__(self, cluster: Cluster, client: Client, writes: WriteQueue, events: Events) -> None:
        """`writes` is a queue of its own, so that a large scale-up delays no retry."""
        self._cluster = cluster
        self._client = client
        self._writes = writes
        self._events = events
        self._stand_ins: StandIns | None = None

    async def run(self) -> None:
        cluster, client, writes, config = self._cluster, self._client, self._writes, self._cluster.config.autoscaling
        self._stand_ins = StandIns(cluster, client, writes, self._events)
        jobs: dict[str, Job] = {"autoscaling-writes": writes.run, "stand-ins": self._stand_ins.run}
        if config.ip_taint:
            jobs["ip-taints"] = partial(keep_ip_taints, cluster, client, writes)
        if config.keep_nodes:
            jobs["kept-nodes"] = KeptNodes(cluster, client, writes).run
        try:
            await keep_all_running(jobs)
        finally:
            self._stand_ins = None
            cluster.autoscalers.will_not_grow.clear()
            cluster.nodes.spare[:] = False
            metrics.MARKED_NODES.clear()

    async def make_way(self, claim: Claim) -> None:
        if self._stand_ins:
            await self._stand_ins.make_way(claim)
