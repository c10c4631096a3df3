"""Rounds of moves, as steps that a caller carries out. The controller and the simulator each drive them."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from cachetools import TTLCache

from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.consolidation import Consolidation
from extender.features.rebalance.drains import Drains
from extender.features.rebalance.heat import Heat
from extender.features.rebalance.hot_nodes import HotNodes
from extender.features.rebalance.planning import Chooser, NodeEvent, Planning, Step
from extender.features.rebalance.returns import Returns
from extender.moves.candidate import Candidate
from extender.state import Cluster, Pod

_IMMOVABLE_SECONDS = 900


class CandidateBatch(NamedTuple):
    """Pods that the caller should describe as candidates."""

    chooser: Chooser
    pods: list[Pod]


class Round:
    def __init__(self, planning: Planning, choosers: list[Chooser]) -> None:
        self._planning = planning
        self._choosers = choosers

    @property
    def node_events(self) -> list[NodeEvent]:
        return self._planning.node_events

    def batches(self) -> Iterator[CandidateBatch]:
        return (CandidateBatch(one, pods) for one in self._choosers for pods in one.batches(self._planning))

    def steps(self, batch: CandidateBatch, candidates: list[Candidate], now: float) -> Iterator[Step]:
        """Carry out each one before asking for the next."""
        plan, pods = self._planning.plan, self._planning.cluster.pods
        plan.now, moved = now, {pod.uid for pod in plan.leaving}
        if candidates := [one for one in candidates if one.pod.uid in pods and one.pod.uid not in moved]:
            yield from batch.chooser.steps(self._planning, candidates)


class Rebalancer:
    """What is remembered from round to round."""

    def __init__(self, cluster: Cluster) -> None:
        config, self._now = cluster.config[RebalanceConfig], 0.0
        self._cluster = cluster
        self._immovable: TTLCache[object, str] = TTLCache(50_000, _IMMOVABLE_SECONDS, lambda: self._now)
        self.heat = Heat(cluster)
        self.consolidation = Consolidation(cluster)
        switches: dict[Chooser, bool] = {
            HotNodes(self.heat): config.enabled,
            Returns(): config.enabled and config.return_to_earlier_unit.enabled,
            self.consolidation: config.consolidate.enabled,
        }
        self.choosers = [one for one, is_on in switches.items() if is_on]

    def start_round(self, schedulers: Container[str], now: float, only: list[Chooser] | None = None) -> Round:
        return self._start(only or self.choosers, HotNodes.reason, schedulers, now)

    def start_round_for_drains(self, schedulers: Container[str], now: float) -> Round:
        """These come far more often, as somebody waits."""
        return self._start([Drains()], Drains.reason, schedulers, now)

    def _start(self, choosers: list[Chooser], reason: str, schedulers: Container[str], now: float) -> Round:
        self._now = now
        return Round(Planning(self._cluster, schedulers, reason, self._immovable, now), choosers)
