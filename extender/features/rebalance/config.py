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


class RebalanceConfig(MovesConfig):
    enabled: bool = False  # run the rebalancer
    interval: Period = 60  # the time between its rounds
    sustained_for: Duration = 600  # how long a node must stay above a threshold to be hot
    high_thresholds: dict[Measured, Threshold] = Field(default_factory=dict)  # percentages; at least `load.thresholds`
    return_to_earlier_unit: ReturnConfig = ReturnConfig()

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
        has_work = any(self.high_thresholds.values()) or self.return_to_earlier_unit.enabled
        if self.enabled and not has_work:
            raise ValueError("rebalance.highThresholds: expected a threshold, such as {cpu: 75}")
