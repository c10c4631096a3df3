"""A pod whose volume could not be made where we sent it is sent elsewhere next, to another zone if there is one."""

from typing import ClassVar, Self

import msgspec
import numpy as np

from extender.base.jit import Floats, Ints
from extender.scheduling.view import View
from extender.state.nodes.nodes import ZONE_LABEL


class FailedTries(msgspec.Struct, frozen=True):
    name: ClassVar[str] = "earlier tries"
    follows_claims: ClassVar[bool] = True

    tried: tuple[int, ...]

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        row_of = view.cluster.nodes.row_of
        return cls(tuple(row_of[name] for name in view.tried if name in row_of)) if view.tried else None

    def score(self, view: View, rows: Ints, costs: Floats) -> None:
        zones, tried = view.cluster.nodes.labels.codes(ZONE_LABEL), np.array(self.tried, np.int64)
        costs[:] = (zones[rows, None] == zones[tried]).sum(axis=1) + (rows[:, None] == tried).sum(axis=1)
