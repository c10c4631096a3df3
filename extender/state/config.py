"""The keys of the config file that belong to no feature."""

import math
from functools import cache
from typing import Annotated, Literal, Self, cast

from pydantic import Field, model_validator

from extender.base.documents import M, Model
from extender.base.values import Duration, Name, Period, Weight

_MOST_READINGS = 360
DEFAULT_SCHEDULER = "default-scheduler"
SAMPLED_SUFFIX = "-sampled"  # names the scheduler profile that offers a sample of the nodes


Measured = Literal["cpu", "memory"]
RESOURCES: tuple[Measured, Measured] = ("cpu", "memory")


class UsageConfig(Model):
    """The keys of `load` that the model and the ranking go by."""

    poll_interval: Period = 15
    window: Period = 300
    aggregation: Literal["avg", "p50", "p90", "p95", "p99"] = "avg"
    expiry: Period = 180
    rank_weight: Annotated[Weight, Field(gt=0)] = 10
    strategy: Literal["spread", "pack"] = "spread"

    @property
    def readings_kept(self) -> int:
        return min(math.ceil(self.window / self.poll_interval), _MOST_READINGS)


class DevicesConfig(Model):
    ignore: tuple[Name, ...] = ()


class PolicyConfig(Model):
    virtual_node_selector: Annotated[dict[str, str], Field(min_length=1)] = Field(default={"type": "virtual-kubelet"})
    start_timeout: Period = 300
    out_of_stock_for: Period = 300
    rollout_stuck_after: Duration = 5


class ReservationsConfig(Model):
    wait: Annotated[Duration, Field(le=4)] = 1
    expiry: Period = 30


class ApiConfig(Model):
    watch_timeout: Annotated[Period, Field(ge=1)] = 20
    stale_after: Period = 60
    writes_per_second: Annotated[float, Field(ge=1)] = 100

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stale_after <= self.watch_timeout:
            raise ValueError("staleAfter: expected more than watchTimeout, or a quiet cache would go stale")
        return self


class WebhookConfig(Model):
    set_scheduler_name: bool = True
    use_sampled_profile: bool = True
    unit_affinity: bool | None = None  # unset, it is for pods with a hard spread


@cache
def _key_of(config: type[Model], section: type[Model]) -> str:
    return next(key for key, field in config.model_fields.items() if isinstance(field.default, section))


class CoreConfig(Model):
    """features/registry.py adds a section for each feature."""

    api_version: Literal["scheduler-extender/v1alpha1"] = "scheduler-extender/v1alpha1"
    kind: Literal["ExtenderConfiguration"] = "ExtenderConfiguration"
    scheduler_name: Name | None = None
    shortlist: Annotated[int, Field(ge=0, le=1_000_000)] = 16
    devices: DevicesConfig = DevicesConfig()
    policy: PolicyConfig = PolicyConfig()
    claims: ReservationsConfig = ReservationsConfig()
    api: ApiConfig = ApiConfig()
    webhook: WebhookConfig = WebhookConfig()

    def __getitem__(self, section: type[M]) -> M:
        return cast(M, getattr(self, _key_of(type(self), section)))

    def changed(self, section: type[Model], **changes: object) -> Self:
        return self.model_copy(update={_key_of(type(self), section): self[section].model_copy(update=changes)})

    @property
    def installation(self) -> str:
        """Tells our marks on nodes from those of another extender in the cluster. It is a valid label value."""
        return (self.scheduler_name or DEFAULT_SCHEDULER)[:63].rstrip("-.")
