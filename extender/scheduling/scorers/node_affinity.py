"""NodeAffinity: the weights of the preferred terms that a node meets, the pod's and the profile's."""

from typing import Self

import numpy as np

from extender.base.jit import Ints
from extender.kube.objects import NodeSelector, PreferredNodes
from extender.scheduling.context import SchedulingContext
from extender.scheduling.plugin import ScorePlugin


class NodeAffinity(ScorePlugin, frozen=True):
    name = "node affinity"
    plugin = "NodeAffinity"

    terms: tuple[PreferredNodes, ...]

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        terms = context.pod.spec.affinity.node_affinity.preferred + context.profile.args.added_affinity.preferred
        return cls(terms) if terms else None

    @property
    def is_preference(self) -> bool:
        return True

    def normalized(self, context: SchedulingContext, rows: Ints) -> Ints:
        def weights() -> Ints:
            met = np.zeros(nodes.capacity, np.int64)
            for term in self.terms:
                met += min(max(term.weight, 0), 100) * nodes.selected_by(NodeSelector((term.preference,)))
            return met

        nodes = context.cluster.nodes
        met = nodes.labels.memo(self.terms, weights).take(rows)
        return 100 * met // max(int(met.max()), 1)
