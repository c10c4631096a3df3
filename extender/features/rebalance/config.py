"""The `rebalance` section."""

from pydantic import Field

from extender.base.documents import Model
from extender.base.values import Duration, Period, Threshold
from extender.features.load.config import LoadConfig
from extender.moves.config import MovesConfig
from extender.state import Measured


class ReturnConfig(Model):
    enabled: bool = False  # move pods back to an earlier unit; it needs `rebalance.enabled` too
    room_for: Duration = 600  # how long that unit must have had room


class ConsolidateConfig(Model):
    enabled: bool = False  # empty whole nodes by real use; it needs `load.strategy: pack`


class AssistDrainsConfig(Model):
    enabled: bool = False  # replace the pods whose disruption budget blocks the drain of a cordoned node


class RebalanceConfig(MovesConfig):
    enabled: bool = False  # relieve hot nodes, and return pods if that is on too
    interval: Period = 60  # the time between its rounds
    sustained_for: Duration = 600  # how long a node must be above a threshold to be hot, or spare to be emptied
    high_thresholds: dict[Measured, Threshold] = Field(default_factory=dict)  # percentages; at least `load.thresholds`
    return_to_earlier_unit: ReturnConfig = ReturnConfig()
    consolidate: ConsolidateConfig = ConsolidateConfig()
    assist_drains: AssistDrainsConfig = AssistDrainsConfig()

    @property
    def moves_pods(self) -> bool:
        return self.enabled or self.consolidate.enabled or self.assist_drains.enabled

    def check_against(self, load: LoadConfig) -> None:
        """Evictions must not bounce. Raises ValueError."""
        for resource, high in self.high_thresholds.items():
            scheduling = load.thresholds.get(resource, 0)
            if 0 < high < scheduling:
                raise ValueError(
                    f"rebalance.highThresholds.{resource}: expected at least load.thresholds.{resource} "
                    f"({scheduling:g}), got {high:g}; pods would be placed where they are then evicted"
                )
            if load.strategy == "pack" and 0 < high <= (target := getattr(load.target, resource)):
                raise ValueError(
                    f"rebalance.highThresholds.{resource}: expected more than load.target.{resource} "
                    f"({target:g}), got {high:g}; pods would be packed where they are then evicted"
                )
        if self.consolidate.enabled and load.strategy != "pack":
            raise ValueError(
                "rebalance.consolidate.enabled: it needs load.strategy: pack, or new pods would fill the nodes again"
            )
        others = self.return_to_earlier_unit, self.consolidate, self.assist_drains
        has_work = any(self.high_thresholds.values()) or any(one.enabled for one in others)
        if self.enabled and not has_work:
            raise ValueError("rebalance.highThresholds: expected a threshold, such as {cpu: 75}")
