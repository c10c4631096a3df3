"""The scorers that rank the nodes that pass, one file each. A later one only breaks the ties of those before it."""

from typing import ClassVar, Protocol, Self

from extender.base.jit import Floats, Ints
from extender.features.autoscaling.scale_down.spare import SpareNodes
from extender.features.cache.cache_tier import CacheTier
from extender.features.ips.failing_sandboxes import FailingSandboxes
from extender.features.load.packing import Packing
from extender.features.load.real_load import RealLoad
from extender.moves.destination import PlannedDestination
from extender.scheduling.scorers.devices import StrandedDevices
from extender.scheduling.scorers.retries import FailedTries
from extender.scheduling.scorers.spread import ReplicaSpread
from extender.scheduling.scorers.taints import SoftTaints
from extender.scheduling.view import View


class Scorer(Protocol):
    """An instance is the scorer as prepared for one pod."""

    name: ClassVar[str]  # for `explain`
    # Its best node changes with each pod placed. So kube-scheduler must take the very node that the claim counts
    # on, unless the pod has preferences of its own, to which such a scorer gives way.
    follows_claims: ClassVar[bool]

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        """None skips the scorer."""

    def score(self, view: View, rows: Ints, costs: Floats) -> None:
        """Fill in a cost for each row. Lower is better."""


# The last is never skipped, and is the only one whose costs are graded in prioritize's scores.
SCORERS: tuple[type[Scorer], ...] = (
    PlannedDestination,
    SoftTaints,
    CacheTier,
    FailedTries,
    ReplicaSpread,
    FailingSandboxes,
    SpareNodes,
    StrandedDevices,
    Packing,
    RealLoad,
)
