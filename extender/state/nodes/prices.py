"""What nodes cost an hour."""

import numpy as np

from extender.base.jit import Floats
from extender.state.nodes.nodes import Nodes
from extender.state.nodes.spot import CAPACITY_TYPE, SPOT

# OpenCost's default rates, in dollars.
_A_CORE, _A_GIB, _A_GPU = 0.031611, 0.004237, 0.95
_SPOT_SHARE = 0.21


def estimated_prices(nodes: Nodes) -> Floats:
    """By row, from each node's size."""
    gpus = sum(
        (column for name, column in nodes.allocatable.items() if name.endswith("/gpu")), np.zeros(nodes.capacity)
    )
    on_demand = nodes.machine_size @ (_A_CORE / 1000, _A_GIB / 2**30) + _A_GPU * gpus
    return np.where(nodes.labels.matching({CAPACITY_TYPE: SPOT}), _SPOT_SHARE * on_demand, on_demand)
