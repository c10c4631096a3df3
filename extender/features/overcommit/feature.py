"""What Batch overcommit adds to the extender."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from extender.base.jit import Ints
from extender.features.feature import Feature, NewPod, Runtime
from extender.features.overcommit.batch_room import BatchRoom, MostBatchRoom
from extender.features.overcommit.config import OvercommitConfig
from extender.features.overcommit.controller import keep_offers, keep_reclaiming, set_offer
from extender.features.overcommit.conversion import Conversions, patch_between
from extender.features.overcommit.metrics import BOUND, OFFERED
from extender.features.overcommit.offers import Offers, mark_of
from extender.features.overcommit.waiting import HeldByBatch
from extender.features.permissions import Permission, to_evict
from extender.features.slo_config import SLO_CONFIG_MAPS, SloConfig
from extender.kube import objects
from extender.kube.client import Client
from extender.kube.koordinator import BATCH_RESOURCES, KOORDINATORS_CRD
from extender.kube.resources import CONFIG_MAPS, CRDS, LIMIT_RANGES, NODES, POD_METRICS, PRIORITY_CLASSES
from extender.runtime.handler import EventHandler
from extender.runtime.metrics import Sample
from extender.runtime.tasks import Job
from extender.runtime.writes import Work
from extender.scheduling import SchedulingContext
from extender.state import Cluster, Pod, PolicyUnit

_PURPOSE, _ON = "Batch overcommit", ("overcommit.enabled=true",)


class OvercommitFeature(Feature):
    rules = (BatchRoom,)
    scorers = (MostBatchRoom,)
    permissions = (
        Permission("list watch", CONFIG_MAPS, _PURPOSE, names=SLO_CONFIG_MAPS, when=_ON),
        Permission("list watch", CRDS, _PURPOSE, names=(KOORDINATORS_CRD,), when=_ON),
        *(Permission("list watch", one, _PURPOSE, when=_ON) for one in (LIMIT_RANGES, PRIORITY_CLASSES)),
        Permission("list", POD_METRICS, _PURPOSE, when=_ON),
        Permission("patch", NODES, _PURPOSE, "status", when=_ON),
        to_evict(_PURPOSE, _ON),
    )

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._is_enabled = cluster.config[OvercommitConfig].enabled
        self._slo = cluster.add(SloConfig(cluster.problems))
        self._offers = cluster.add(Offers(cluster))
        self._conversions = cluster.add(Conversions(cluster))
        if self._is_enabled:
            cluster.add(HeldByBatch(cluster))
            cluster.usage.follow_batch_pods(cluster.rows)
            cluster.count_batch_load(False)
            cluster.advanced.subscribe(lambda _: cluster.count_batch_load(not self._offers.is_on))

    def handlers(self) -> list[EventHandler[Any]]:
        return [*self._slo.handlers(), *self._conversions.handlers()] if self._is_enabled else []

    def limits_on(self, pod: Pod) -> set[str]:
        return {"Batch resources"} if pod.is_batch and self._offers.ours.any() else set()

    def may_reserve_widely(self, context: SchedulingContext, rows: Ints) -> bool:
        return not self.limits_on(context.pod)

    def may_preempt(self, pod: Pod, victim: Pod) -> bool:
        return victim.is_batch or not (pod.is_batch and self._offers.is_on)

    def may_grow(self, pod: Pod, unit: PolicyUnit | None) -> bool:
        return not pod.is_expendable

    def mutate_pod(self, new: NewPod) -> None:
        if spec := self._conversions.spec_for(new.pod):
            new.patch += patch_between(new.pod.spec, spec)

    def controllers(self, runtime: Runtime) -> dict[str, Job]:
        return {"batch-offers": partial(keep_offers, self.cluster, runtime.writes)} if self._is_enabled else {}

    def move_strategies(self, runtime: Runtime) -> dict[str, Job]:
        return {"batch-reclaim": partial(keep_reclaiming, self.cluster, runtime)} if self._is_enabled else {}

    def gauges(self) -> Iterator[Sample]:
        nodes, ours = self.cluster.nodes, self._offers.ours
        for gauge, table in ((OFFERED, nodes.allocatable), (BOUND, nodes.requested)) if ours.any() else ():
            for resource, name in BATCH_RESOURCES.items():
                yield gauge, (resource,), table[name][ours].sum() / (1000 if resource == "cpu" else 1)

    def leftovers(self, client: Client) -> Iterator[tuple[str, Work]]:
        for name in () if self._offers.is_on else self._offers.to_withdraw():
            yield f"the offer to Batch pods on {name}", partial(set_offer, self.cluster, name, np.zeros(2))

    def installations(self, nodes: list[objects.Node]) -> Iterator[str]:
        return (mark.installation for mark in map(mark_of, nodes) if mark)
