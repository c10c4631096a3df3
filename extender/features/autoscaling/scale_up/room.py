"""How many pods an autoscaler takes to fit on the nodes that are there, and so buys nothing for."""

import numpy as np

from extender.base.jit import Ints
from extender.kube.selectors import selects
from extender.state.nodes.nodes import HOSTNAME_LABEL, Nodes
from extender.state.pods.pods import Pod


def seeming_room(nodes: Nodes, pod: Pod, fitting: Ints) -> int:
    """`fitting` are the rows that have room for one."""
    for term in pod.anti_affinity:
        if term.topology_key == HOSTNAME_LABEL and term.label_selector and selects(term.label_selector, pod.labels):
            return len(fitting)
    asked = ((name, amount) for name, amount in pod.resources.requests.items() if amount)
    room = [(nodes.allocatable[name] - nodes.requested[name])[fitting] // amount for name, amount in asked]
    return int(np.maximum(np.min(room, axis=0), 1).sum())
