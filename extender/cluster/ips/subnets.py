"""Nodes that run out together share an empty subnet, so the others there probably cannot grow either."""

from collections.abc import Iterable

import numpy as np

from extender.cluster.nodes import Nodes
from extender.config import IpConfig


class Subnets:
    def __init__(self, config: IpConfig, nodes: Nodes) -> None:
        self._config = config
        self._nodes = nodes
        self.has_an_empty_one = False

    def review(self, exhausted: Iterable[str]) -> None:
        nodes, enough = self._nodes, self._config.subnet_empty_after
        enough = 3 if enough is None else enough
        rows = [nodes.row_of[name] for name in exhausted if name in nodes.row_of]
        if not (self.has_an_empty_one or 0 < enough <= len(rows)):
            return
        subnets = nodes.labels.codes(self._config.subnet_label)
        ran_out = np.bincount(subnets[rows], minlength=subnets.max() + 1)
        is_empty = (ran_out[subnets] >= enough) & (subnets > 0) & ~nodes.virtual
        np.copyto(nodes.ips_held, nodes.ips_used, where=~nodes.in_empty_subnet)
        nodes.in_empty_subnet[:] = is_empty
        self.has_an_empty_one = bool(is_empty.any())
