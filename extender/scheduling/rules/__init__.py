"""The rules that refuse nodes, one file each."""

from typing import ClassVar, Protocol, Self

from extender.base.jit import Bytes
from extender.features.cache.required_cache import RequiredCache
from extender.features.ips.free_ip import FreeIp
from extender.features.ips.subnet_rule import SubnetCanGrow
from extender.features.load.thresholds import Thresholds
from extender.features.rebalance.stays_cool import StaysCool
from extender.scheduling.rules.binding import NoBindingInDoubt
from extender.scheduling.rules.nominated import HeldRoom
from extender.scheduling.rules.unread import ReadSources
from extender.scheduling.rules.unseen import SeenNode
from extender.scheduling.verdict import Detail, Verdict
from extender.scheduling.view import View


class Rule(Protocol):
    """An instance is the rule as prepared for one pod."""

    relaxes: ClassVar[bool]  # it is dropped if the pod would otherwise stay Pending
    verdicts: ClassVar[tuple[Verdict, ...]]

    @classmethod
    def prepare(cls, view: View) -> Self | None:
        """None skips the rule."""

    def judge(self, view: View, verdicts: Bytes) -> None:
        """Raise the verdict of each offered node that the rule objects to."""

    def explain(self, view: View, verdict: Verdict, row: int) -> Detail: ...


RULES: tuple[type[Rule], ...] = (
    NoBindingInDoubt,
    ReadSources,
    SeenNode,
    FreeIp,
    HeldRoom,
    RequiredCache,
    SubnetCanGrow,
    Thresholds,
    StaysCool,
)
