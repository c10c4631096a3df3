"""How much of a workload would be lost with its worst node, and with its worst zone."""

from collections import Counter, defaultdict

import numpy as np

from extender.state import Workload


class Concentration:
    def __init__(self) -> None:
        self._places: dict[Workload, tuple[Counter[str], Counter[str]]] = defaultdict(lambda: (Counter(), Counter()))
        self._changed: dict[Workload, None] = {}
        self._shares: dict[Workload, tuple[float, float]] = {}
        self._total = np.zeros(2)
        self._sums, self._weight = np.zeros(2), 0.0

    def count(self, workload: Workload, node: str, zone: str, sign: int) -> None:
        for counter, place in zip(self._places[workload], (node, zone), strict=True):
            counter[place] += sign
            if not counter[place]:
                del counter[place]
        self._changed[workload] = None

    def sample(self, minutes: float) -> None:
        for workload in self._changed:
            self._total -= self._shares.pop(workload, 0)
            on_nodes, in_zones = self._places[workload]
            if (replicas := on_nodes.total()) > 1:  # a lone replica is lost whole, wherever it is
                self._shares[workload] = max(on_nodes.values()) / replicas, max(in_zones.values()) / replicas
                self._total += self._shares[workload]
        self._changed.clear()
        self._sums += minutes * self._total
        self._weight += minutes * len(self._shares)

    def percentages(self) -> tuple[float, float]:
        """For nodes and for zones, the mean over workloads and time."""
        node, zone = 100 * self._sums / (self._weight or np.inf)
        return node, zone
