"""The question put to the rules, and what we remember of the pod's last refusal."""

from dataclasses import dataclass
from typing import NamedTuple

from extender.cluster.moves import Move
from extender.cluster.pods import Pod
from extender.cluster.state import Cluster
from extender.jit import Ints


class History(NamedTuple):
    probed_at: float | None = None  # when we refused its nominated node, to be shown the others
    preemption_asked_at: float | None = None  # when we first refused it so that it would preempt


_NO_HISTORY = History()


@dataclass(slots=True)
class Case:
    cluster: Cluster
    pod: Pod
    rows: Ints  # the nodes on offer; arrays in a decision follow this order
    now: float
    history: History = _NO_HISTORY
    move: Move | None = None  # the eviction that the pod makes up for
