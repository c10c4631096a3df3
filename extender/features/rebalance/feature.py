"""What moving running pods adds to the extender."""

import time
from collections.abc import Iterator
from functools import partial

from extender.features.feature import Feature, Runtime
from extender.features.permissions import Permission, to_evict
from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.controller import Rebalancing, set_emptying_taint
from extender.features.rebalance.metrics import EMPTYING_NODES
from extender.features.rebalance.spare_nodes import KeptByUsers
from extender.features.rebalance.stays_cool import StaysCool
from extender.kube import objects
from extender.kube.client import Client
from extender.kube.resources import DEPLOYMENTS, EVENTS, NODES, POD_METRICS, POLICIES, VOLUMES
from extender.moves.machine import RELEASED
from extender.moves.metrics import OPEN_MOVES
from extender.moves.open_moves import OpenMoves, restoration
from extender.moves.recent import Moves
from extender.runtime.metrics import Sample
from extender.runtime.tasks import Job
from extender.runtime.writes import Work
from extender.state import Cluster
from extender.state.nodes.nodes import EMPTYING_TAINT

_CONSOLIDATES = "rebalance.consolidate.enabled=true"
_BY_LOAD = f"rebalance.enabled=true|{_CONSOLIDATES}"
_ANY = f"{_BY_LOAD}|rebalance.assistDrains.enabled=true"
_OVERDUE_SECONDS = 60  # after its deadline, a move is undone whatever else is wrong


class RebalanceFeature(Feature):
    rules = (StaysCool,)
    permissions = (
        Permission("list", POD_METRICS, "Rebalancing", when=(_BY_LOAD,)),
        Permission("list", EVENTS, "Rebalancing", when=(_BY_LOAD,)),
        Permission("get", VOLUMES, "Rebalancing", when=(_ANY,)),
        Permission("get", DEPLOYMENTS, "Replacing first", when=(_ANY,), unless=("rebalance.replaceFirst=false",)),
        Permission("get patch", NODES, "Consolidation", when=(_CONSOLIDATES,)),
        to_evict("Rebalancing", (_ANY,)),
    )

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._config = config = cluster.config[RebalanceConfig]
        self._surges = config.moves_pods and config.replace_first and not config.dry_run
        cluster.add(KeptByUsers(cluster))

    def controllers(self, runtime: Runtime) -> dict[str, Job]:
        open_moves = OpenMoves(self.cluster, runtime.client, runtime.writes, runtime.events)
        return {"open-moves": open_moves.run} if self._surges else {}

    def move_strategies(self, runtime: Runtime) -> dict[str, Job]:
        return {"moves": Rebalancing(self.cluster, runtime).run} if self._config.moves_pods else {}

    def gauges(self) -> Iterator[Sample]:
        yield OPEN_MOVES, (), len(self.cluster[Moves].open)
        yield EMPTYING_NODES, (), int(self.cluster.nodes.emptying.sum())

    def leftovers(self, client: Client) -> Iterator[tuple[str, Work]]:
        cluster, is_tended = self.cluster, self._surges and POLICIES not in self.cluster.unread
        for move in (one for one in cluster[Moves].open.values() if one.phase in RELEASED):
            if not is_tended or (move.release and time.time() > move.release.deadline + _OVERDUE_SECONDS):
                pod = cluster.pods[move.uid]
                yield f"the open move of {pod.key}", partial(restoration, client, pod)
        if self._config.dry_run or not self._config.consolidate.enabled:
            for name in cluster.nodes.named(cluster.nodes.emptying):
                yield f"the consolidation's taint on {name}", partial(set_emptying_taint, cluster, client, name, ())

    def installations(self, nodes: list[objects.Node]) -> Iterator[str]:
        return (taint.value for node in nodes for taint in node.spec.taints if taint.key == EMPTYING_TAINT.key)
