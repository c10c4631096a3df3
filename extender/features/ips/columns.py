"""Each node's IPs, by row."""

import numpy as np

from extender.base.jit import Mask
from extender.state import NO_LIMIT, UNKNOWN, Cluster, Pod


class NodeIps:
    def __init__(self, cluster: Cluster) -> None:
        self._nodes, rows = cluster.nodes, cluster.rows.capacity
        self.shortage = np.zeros(rows, np.bool_)
        self.capacity = np.zeros(rows, np.int64)  # by the limits that no pod there disputes
        self.capacity_for_all = np.zeros(rows, np.int64)  # by those that bind every namespace
        self.used = np.zeros(rows, np.int64)
        self.in_empty_subnet = np.zeros(rows, np.bool_)  # to judge by its neighbours
        self.held = np.zeros(rows, np.int64)  # in use when that began
        self.held_for = np.zeros(rows, np.int64)  # the one namespace that says so, if it is one
        self.has_own_range = np.zeros(rows, np.bool_)  # so that it shares no subnet
        self.has_doubt = np.zeros(rows, np.bool_)  # pods have failed there lately
        self.trusted = np.zeros(rows, np.int64)  # then so many pods probably get one
        self.doubted_by = np.zeros(rows, np.int64)  # as `held_for`
        cluster.rows.keep(self)
        cluster.rows.taken.subscribe(self._unlimit)
        cluster.bound_counted.subscribe(self._count)
        self._unlimit(UNKNOWN)

    def _unlimit(self, row: int) -> None:
        self.capacity[row] = self.capacity_for_all[row] = NO_LIMIT

    def _count(self, pod: Pod, sign: int) -> None:
        self.used[pod.row] += sign * pod.needs_ip

    def exhausted(self) -> Mask:
        """By bound pods alone."""
        return self._nodes.present & (self.shortage | (self.used >= self.capacity))
