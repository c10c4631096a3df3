"""While a spare node is drained, the other spare nodes come last: a replacement there would keep them from going."""

from typing import ClassVar, Self

import msgspec

from extender.base.jit import Floats, Ints
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.marks import NodeMarks
from extender.scheduling.view import View


class SpareNodes(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "scale-down"
    follows_claims: ClassVar[bool] = False

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        if not view.cluster[Autoscalers].are_steered:
            return None
        return cls() if (view.cluster[NodeMarks].spare & view.cluster.nodes.departing()).any() else None

    def score(self, view: View, rows: Ints, costs: Floats) -> None:
        costs[:] = view.cluster[NodeMarks].spare.take(rows)
