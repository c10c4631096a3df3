"""Nodes that run out together share an empty subnet, so the others there probably cannot grow either."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np

from extender.features.ips.columns import NodeIps
from extender.features.ips.config import IpConfig
from extender.features.ips.limit import code_of
from extender.state import Nodes

_ENOUGH = 3


class Subnets:
    def __init__(self, config: IpConfig, nodes: Nodes, ips: NodeIps) -> None:
        self._label = config.subnet_label
        self._enough = _ENOUGH if config.subnet_empty_after is None else config.subnet_empty_after
        self._nodes, self._ips = nodes, ips
        self.spares_own_ranges = config.is_auto and config.subnet_empty_after is None
        self.has_an_empty_one = False

    def review(self, exhausted: Mapping[str, Collection[str]]) -> None:
        """Takes the nodes that have run out, each with the namespaces whose pods say so."""
        nodes, ips = self._nodes, self._ips
        if not (self.has_an_empty_one or 0 < self._enough <= len(exhausted)):
            return
        subnets = nodes.labels.codes(self._label)
        is_placed = (subnets > 0) | self.spares_own_ranges  # as on one's own metal, where no node has a zone
        shares = is_placed & nodes.present & ~nodes.virtual & ~(ips.has_own_range & self.spares_own_ranges)
        witnesses: dict[int, list[Collection[str]]] = defaultdict(list)
        for name, namespaces in exhausted.items():
            if shares[row := nodes.row_of.get(name, 0)]:
                witnesses[subnets[row]].append(namespaces)
        np.copyto(ips.held, ips.used, where=~ips.in_empty_subnet)
        ips.in_empty_subnet[:] = False
        for subnet, of_each in witnesses.items():
            if len(of_each) >= self._enough:
                members = shares & (subnets == subnet)
                ips.in_empty_subnet[members] = True
                ips.held_for[members] = code_of(set().union(*of_each))
        self.has_an_empty_one = bool(ips.in_empty_subnet.any())
