"""Which nodes have stayed above the eviction thresholds, on every reading."""

import numpy as np

from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.stays_cool import high_marks
from extender.state import Cluster


class Heat:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._since: dict[str, float] = {}

    def observe(self, now: float) -> None:
        """Call after each poll. One cool or expired reading starts a node's count afresh."""
        nodes, usage = self._cluster.nodes, self._cluster.usage
        is_hot = (usage.latest > high_marks(self._cluster)).any(axis=1) & usage.fresh(now)
        rows = np.flatnonzero(is_hot & nodes.present & ~nodes.virtual)
        self._since = {nodes.names[row]: self._since.get(nodes.names[row], usage.read_at[row]) for row in rows}

    def sustained(self, now: float) -> list[str]:
        """The hottest first. Time is counted between readings, so one that is frozen never adds up."""
        self.observe(now)
        nodes, usage = self._cluster.nodes, self._cluster.usage
        marks, wanted = high_marks(self._cluster), self._cluster.config[RebalanceConfig].sustained_for
        rows = [nodes.row_of[name] for name in self._since]
        due = [row for row in rows if usage.read_at[row] - self._since[nodes.names[row]] >= wanted]
        due.sort(key=lambda row: -(usage.latest[row] / np.maximum(marks[row], 1)).max())
        return [nodes.names[row] for row in due]
