"""What the evaluation takes from the layers above it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from extender.base.jit import Bytes, Floats, Ints, Mask
from extender.scheduling.context import Replaced, SchedulingContext
from extender.scheduling.status import Detail, Status
from extender.state import Pod, PolicyUnit, Reservation

SUM = "sum"  # the step of the ranking in which scores are weighed against each other


class Rule(msgspec.Struct, frozen=True):
    """An instance is the rule as prepared for one pod."""

    relaxes: ClassVar[bool] = False  # it is dropped if the pod would otherwise stay Pending
    statuses: ClassVar[tuple[Status, ...]]  # all that it may give
    remedy: ClassVar[str] = ""

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        """None skips the rule."""
        return cls()

    def filter(self, context: SchedulingContext, statuses: Bytes) -> None:
        """Raise the status of each offered node that the rule objects to."""
        raise NotImplementedError

    def explain(self, context: SchedulingContext, status: Status, row: int) -> Detail:
        return Detail("", self.remedy)


class Scorer(msgspec.Struct, frozen=True):
    """An instance is the scorer as prepared for one pod."""

    name: ClassVar[str]  # of its step in the ranking, or of its share of the sum
    is_summed: ClassVar[bool] = False  # its costs are in kube-scheduler's points
    shuns: ClassVar[bool] = False  # though it comes after the sum, a node that it sets back gains nothing by being cool
    is_heat: ClassVar[bool] = False

    @classmethod
    def prepare(cls, context: SchedulingContext) -> Self | None:
        """None skips the scorer."""
        return cls()

    @classmethod
    def step(cls) -> str:
        return SUM if cls.is_summed else cls.name

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        """Fill in a cost for each row. Lower is better."""
        raise NotImplementedError


class ScorePlugin(Scorer, frozen=True):
    """One of kube-scheduler's own, by its formula and with the weight that the pod's profile gives it."""

    is_summed = True
    plugin: ClassVar[str]

    @property
    def is_preference(self) -> bool:
        """Whether a pod's spec asked for it."""
        return False

    def normalized(self, context: SchedulingContext, rows: Ints) -> Ints:
        """From 0 to 100. Higher is better."""
        raise NotImplementedError

    def score(self, context: SchedulingContext, rows: Ints, costs: Floats) -> None:
        np.multiply(self.normalized(context, rows), -context.profile.weights.get(self.plugin, 0), out=costs)


class Plugin:
    """Every hook is optional, and none does I/O."""

    rules: ClassVar[tuple[type[Rule], ...]] = ()
    scorers: ClassVar[tuple[type[Scorer], ...]] = ()

    def limits_on(self, pod: Pod) -> set[str]:
        """Names for the limits that binding the pod could break."""
        return set()

    def signature(self, pod: Pod) -> Hashable:
        """What its rules go by, beyond the pod's workload, requests and selectors."""
        return None

    def may_reserve_widely(self, context: SchedulingContext, rows: Ints) -> bool:
        """Whether the pod may hold room on each of these nodes, the best first, until kube-scheduler picks one."""
        return True

    def move_for(self, pod: Pod) -> Replaced | None:
        """The eviction that the pod makes up for."""
        return None

    def held_against(self, pod: Pod | None, now: float) -> Sequence[Reservation]:
        """Room for pods that are about to be created, which this one must leave to them."""
        return ()

    def more_victims(self, pod: Pod, row: int, victims: list[Pod]) -> list[Pod]:
        """Those that must go beside these victims, for its rules to pass the pod on that node."""
        return []

    def may_preempt(self, pod: Pod, victim: Pod) -> bool:
        """Whatever their priorities."""
        return True

    def release_delay(self) -> float:
        """How long a victim's room may stay taken after it has gone."""
        return 0

    def asks_for_nodes(self) -> bool:
        """Whether a unit is asked to grow for the pods that wait for it."""
        return False

    def may_grow(self, pod: Pod, unit: PolicyUnit | None) -> bool:
        """Whether a node may be added for the pod to that unit, or with None to any."""
        return True

    def is_about_to_open(self, context: SchedulingContext, members: Mask) -> bool:
        """Whether only a mark of ours, which is about to be lifted, keeps one of these nodes off the offer."""
        return False

    def unit_statuses(self) -> Mapping[PolicyUnit, dict[str, Any]]:
        """More for the status of a ResourcePolicy."""
        return {}


class Profile(NamedTuple):
    plugins: Sequence[Plugin]
    rules: list[type[Rule]]  # those that relax come last
    scorers: list[type[Scorer]]  # the last step is never skipped

    @classmethod
    def of(cls, plugins: Sequence[Plugin], ranking: Sequence[str]) -> "Profile":
        rules = sorted((rule for one in plugins for rule in one.rules), key=lambda rule: rule.relaxes)
        assert all(rule.statuses for rule in rules)
        scorers = sorted(
            (scorer for one in plugins for scorer in one.scorers), key=lambda one: ranking.index(one.step())
        )
        return cls(plugins, rules, scorers)
