"""What each node offers to Batch pods, and what it should.

A kubelet that restarts admits its pods afresh, so an offer must never be below what is bound. A lower one therefore
holds in our filter from before it is written, and is written only onto the version of the node that we know.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from extender.base.jit import Floats, FloatTable, Mask
from extender.features.overcommit.config import OvercommitConfig
from extender.features.overcommit.prediction import Needs, faded
from extender.features.slo_config import SloConfig
from extender.kube import objects
from extender.kube.koordinator import BATCH_RESOURCES
from extender.kube.objects import Json
from extender.state import Cluster, Load, UsageConfig
from extender.state.nodes.columns import ByResource

MARK = "scheduler-extender/batch"
_KUBELETS_LAG = 5  # seconds for which it may still turn a pod away after a raise
_IN_DOUBT = 70  # by then the API server has dropped a request
_LEAST_CHANGE = 0.02  # of a node


class Mark(objects.Struct):
    installation: str
    offer: Load  # if the node has another, someone else has written it
    peak: Load  # from which the next leader goes on


def mark_of(node: objects.Node) -> Mark | None:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text, type=Mark) if (text := node.metadata.annotations.get(MARK)) else None
    return None


def batch_columns(table: ByResource) -> FloatTable:
    return np.column_stack([table[name] for name in BATCH_RESOURCES.values()])


def _batch_row(table: ByResource, row: int) -> Floats:
    return np.array([table[name][row] for name in BATCH_RESOURCES.values()])


class Change(NamedTuple):
    urgency: float
    node: str
    spare: Floats


class Offers:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._nodes, rows = cluster, cluster.nodes, cluster.rows.capacity
        self._versions: dict[str, str] = {}
        self._predicted_at: float | None = None
        self.ours = np.zeros(rows, np.bool_)  # it has our mark
        self._theirs = np.zeros(rows, np.bool_)  # another installation's
        self._overwritten = np.zeros(rows, np.bool_)
        self._peaks = np.zeros((rows, 2))
        self._seen = np.zeros((rows, 2))
        self._before_raise, self._raised_until = np.zeros((rows, 2)), np.zeros(rows)
        self._sent, self._sent_until = np.zeros((rows, 2)), np.zeros(rows)
        self._spare, self._spare_until = np.zeros((rows, 2)), np.zeros(rows)
        self._closed_until = np.zeros(rows)
        cluster.rows.keep(self)
        cluster.node_set.subscribe(self._set_node)
        cluster.node_removed.subscribe(self._remove_node)

    @property
    def is_on(self) -> bool:
        return self._cluster.config[OvercommitConfig].enabled and not self._cluster[SloConfig].has_koordinator

    def _set_node(self, node: objects.Node, now: float, _errors: list[str]) -> None:
        name, version, mark = node.metadata.name, node.metadata.resource_version, mark_of(node)
        row, known = self._nodes.row_of[name], self._versions.get(name)
        self._versions[name] = version
        if not (mark or self.ours[row] or self._theirs[row] or self._sent_until[row]):
            return
        offer = _batch_row(self._nodes.allocatable, row)
        self.ours[row] = mark is not None and mark.installation == self._cluster.config.installation
        self._theirs[row] = mark is not None and not self.ours[row]
        self._overwritten[row] = mark is not None and mark.offer != tuple(offer)
        if known is not None and (offer > self._seen[row]).any():
            if now >= self._raised_until[row]:
                self._before_raise[row] = self._seen[row]
            self._raised_until[row] = now + _KUBELETS_LAG
        if version != known:  # our write has landed, or no longer can
            self._sent_until[row] = 0
        if mark and (self._predicted_at is None or known is None):
            self._peaks[row] = np.clip(mark.peak, 0, self._nodes.machine_size[row])
        self._seen[row] = offer

    def _remove_node(self, name: str) -> None:
        if self._versions.pop(name, None) is not None:
            row = self._nodes.row_of[name]
            self.ours[row] = self._theirs[row] = self._peaks[row] = self._seen[row] = self._sent_until[row] = 0

    def usable(self, now: float) -> FloatTable:
        """By row, what the node can spare, and its kubelet is sure to admit whichever of our writes it has seen.

        The offer alone would not do: it is at least what is bound, so a queue would refill it before it could fall.
        """
        offered = batch_columns(self._nodes.allocatable)
        holds = (self._before_raise, self._raised_until), (self._sent, self._sent_until)
        for amounts, until in (*holds, (self._spare, self._spare_until), (0, self._closed_until)):
            np.minimum(offered, amounts, out=offered, where=(until > now)[:, None])
        return offered

    def close(self, row: int, now: float) -> None:
        """Until the readings show why its Batch pods had to go."""
        self._closed_until[row] = now + self._cluster.config[UsageConfig].window

    def _taken(self, row: int) -> Floats:
        return np.asarray(_batch_row(self._nodes.requested, row) + self._cluster.reservations.held.batch[row])

    def _open_nodes(self, now: float) -> Mask:
        nodes, may_offer = self._nodes, self.is_on and not self._cluster[SloConfig].unread
        is_closed = nodes.departing() | nodes.emptying | nodes.virtual | (self._closed_until > now)
        return self._cluster.usage.fresh(now) & ~is_closed & may_offer

    def _predict(self, now: float) -> Needs:
        since, self._predicted_at = self._predicted_at or now, now
        self._peaks[:] = faded(self._peaks, self._cluster.usage.measured, now - since)
        return Needs.of(self._cluster, self._peaks, now)

    def changes(self, now: float) -> Iterator[Change | None]:
        """One for each node, so that the caller can pause; None where there is nothing to write."""
        needs, is_open, nodes = self._predict(now), self._open_nodes(now), self._nodes
        lasts = _IN_DOUBT + self._cluster.config[OvercommitConfig].interval
        for name in nodes.named((is_open | self.ours) & ~self._theirs):
            if name in self._versions and (row := nodes.row_of[name]) < len(is_open):
                strategy = self._cluster[SloConfig].colocation(nodes.details[row].labels)
                spare = needs.spare(row, strategy) * (is_open[row] and strategy.enable)
                self._spare[row], self._spare_until[row] = spare, now + lasts
                urgency = self._urgency(row, spare, strategy.resource_diff_threshold)
                yield Change(urgency, name, spare) if urgency else None

    def _urgency(self, row: int, spare: Floats, least_share: float) -> float:
        """An offer below what is bound comes first, then those that fall, and then the largest."""
        offer, taken = _batch_row(self._nodes.allocatable, row), self._taken(row)
        if (offer < taken).any():
            return 3
        difference, size = np.maximum(spare, taken) - offer, np.maximum(self._nodes.machine_size[row], 1)
        least = np.maximum(least_share * offer, _LEAST_CHANGE * size) * spare.any()
        is_spent = self.ours[row] and not (spare.any() or taken.any())
        if not (is_spent or (np.abs(difference) > least).any()):
            return 0
        return float(np.minimum(np.abs(difference) / size, 1).max() + (is_spent or (difference < -least).any()))

    def to_withdraw(self) -> set[str]:
        """While it is off: the nodes that offer more, or less, than what is bound."""
        if not self.ours.any():
            return set()
        taken = batch_columns(self._nodes.requested) + self._cluster.reservations.held.batch
        is_settled = (batch_columns(self._nodes.allocatable) == taken).all(axis=1) & taken.any(axis=1)
        return self._nodes.named(self.ours & (~is_settled | self._cluster[SloConfig].has_koordinator))

    def patch(self, name: str, spare: Floats, now: float) -> Json | None:
        """For the node's status. Call it just before the write."""
        if name not in self._versions:
            return None
        row, metadata = self._nodes.row_of[name], {"resourceVersion": self._versions[name]}
        if not self.is_on and (self._overwritten[row] or self._cluster[SloConfig].has_koordinator):
            return {"metadata": metadata | {"annotations": {MARK: None}}}
        offer = np.maximum(spare, self._taken(row))
        self._sent[row] = np.minimum(offer, self._sent[row]) if now < self._sent_until[row] else offer
        self._sent_until[row], (cpu, memory) = now + _IN_DOUBT, map(int, offer)
        peak_cpu, peak_memory = map(int, self._peaks[row])
        mark = msgspec.json.encode(Mark(self._cluster.config.installation, (cpu, memory), (peak_cpu, peak_memory)))
        amounts = dict(zip(BATCH_RESOURCES.values(), (str(cpu), str(memory)), strict=True))
        listed = amounts if offer.any() else dict.fromkeys(amounts)
        return {
            "metadata": metadata | {"annotations": {MARK: mark.decode() if offer.any() else None}},
            "status": {"capacity": listed, "allocatable": listed},  # the kubelet takes nothing out of the second
        }
