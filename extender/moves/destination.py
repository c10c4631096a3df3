"""An evicted pod's replacement goes where we planned, and back to its old node last."""

from typing import ClassVar, Self

import msgspec

from extender.base.jit import Floats, Ints
from extender.scheduling.view import View

_NO_ROW = -1


class PlannedDestination(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "rebalancing"
    follows_claims: ClassVar[bool] = False

    destination: int
    source: int

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        if view.move is None:
            return None
        row_of, keeps_its_choice = view.cluster.nodes.row_of, view.pod.spec.has_soft_preferences
        destination = _NO_ROW if keeps_its_choice else row_of.get(view.move.destination, _NO_ROW)
        return cls(destination, row_of.get(view.move.source, _NO_ROW))

    def score(self, view: View, rows: Ints, costs: Floats) -> None:
        costs[:] = rows == self.source
        costs -= rows == self.destination
