"""Rounds in which Batch pods give way to services. The controller and the simulator each drive them."""

import math
from collections import ChainMap
from collections.abc import Container, Iterator
from itertools import chain

from cachetools import TTLCache
from msgspec.structs import replace

from extender.features.overcommit.offers import Offers
from extender.features.overcommit.pressure import Pressure
from extender.features.overcommit.shortage import Shortage, Victims
from extender.features.overcommit.waiting import HeldByBatch, WaitingServices
from extender.moves.candidate import Candidate
from extender.moves.config import MovesConfig
from extender.moves.gate import Gate
from extender.moves.proposal import Aim, Proposal, Strategy, propose
from extender.scheduling.rejections import Rejections
from extender.state import Cluster, Pod, Workload

RECLAIM = Strategy("batch", "EvictedForServices", 30, Aim.RECLAIM)
_MOST_REMEMBERED = 50_000


def _owned(pod: Pod) -> Pod:
    """The gate goes by workloads. A Batch pod with no owner has agreed to go all the same."""
    return pod if pod.workload else replace(pod, workload=Workload(pod.namespace, "Pod", pod.name))


class Reclaim:
    def __init__(self, cluster: Cluster, schedulers: Container[str], rejections: Rejections) -> None:
        self._cluster, self._schedulers, self._now = cluster, schedulers, 0.0
        self._waiting = WaitingServices(cluster, schedulers, rejections)
        self._pressure = Pressure(cluster)
        self._gate = Gate(cluster, schedulers, RECLAIM.reason, 0)
        self._evicted = self._for(60)  # until the watch shows it
        self._spared = self._for(900)  # by what they say of themselves
        # Services, so that one with a fault of its own does not empty a node. One that is bound gets one try.
        self._helped, self._tried = self._for(300), self._for(math.inf)

    def _for(self, seconds: float) -> TTLCache[str, bool]:
        return TTLCache(_MOST_REMEMBERED, seconds, lambda: self._now)

    def _is_going(self, pod: Pod) -> bool:
        return pod.terminating or pod.uid in self._evicted

    def _may_go(self, pod: Pod) -> bool:
        is_left = self._is_going(pod) or pod.uid in self._spared
        return not (is_left or self._gate.objection(_owned(pod), self._now, Aim.RECLAIM))

    def shortages(self, now: float) -> Iterator[Shortage | None]:
        """Starts a round. Deal with each before asking for the next. None only lets the caller draw breath."""
        cluster, victims = self._cluster, Victims(self._may_go, self._is_going)
        if cluster[Offers].is_on and cluster[HeldByBatch].requested["pods"].any():
            self._now, self._gate = now, Gate(cluster, self._schedulers, RECLAIM.reason, now)
            of_services = self._waiting.shortages(ChainMap(self._helped, self._tried), victims, now)
            for shortage in chain(of_services, self._pressure.shortages(victims, now)):
                yield shortage
                if self._gate.is_spent:
                    return

    def evictions(self, shortage: Shortage, candidates: list[Candidate]) -> Iterator[Proposal]:
        """Of all its victims, or of none. Carry out each before asking for the next."""
        cluster, service = self._cluster, shortage.service
        able = [one for one in candidates if not self._gate.spec_objection(one, Aim.RECLAIM)]
        self._spared.update(dict.fromkeys({pod.uid for pod in shortage.victims} - {one.pod.uid for one in able}, True))
        if len(able) < len(shortage.victims) or any(pod.uid not in cluster.pods for pod in shortage.victims):
            return
        if service:
            is_placed = service.uid in cluster.reservations.open or cluster.pods.get(service.uid) is not service
            if is_placed or cluster.budgets.split(shortage.victims)[1]:
                return
        if shortage.hold and not cluster.config[MovesConfig].dry_run:
            cluster.reservations.put(shortage.hold)
        for candidate in able:
            if self._gate.is_spent and not service:
                return
            pod = _owned(candidate.pod)
            yield propose(cluster, RECLAIM, candidate._replace(pod=pod), None, shortage.why, self._now)
            if self._gate.is_backed_off(pod):
                if shortage.hold and cluster.reservations.is_open(shortage.hold):
                    cluster.reservations.release(shortage.hold.pod.uid)
                return
            self._gate.count(pod)
            self._evicted[pod.uid] = True
            if not service:
                cluster[Offers].close(pod.row, self._now)
        if service:
            (self._tried if service.node else self._helped)[service.uid] = True
