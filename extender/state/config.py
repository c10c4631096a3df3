"""The keys of the config file that belong to no feature."""

import math
from functools import cache
from typing import Annotated, Literal, Self, cast

from pydantic import AfterValidator, Field, model_validator

from extender.base.documents import M, Model
from extender.base.values import Duration, Name, Period, Weight
from extender.kube.objects import Json
from extender.state.profiles import read_profile

_MOST_READINGS = 360
DEFAULT_SCHEDULER = "default-scheduler"
SAMPLED_SUFFIX = "-sampled"  # names the scheduler profile that offers a sample of the nodes


Measured = Literal["cpu", "memory"]
RESOURCES: tuple[Measured, Measured] = ("cpu", "memory")


class UsageConfig(Model):
    """The keys of `load` that the model and the ranking go by."""

    poll_interval: Period = 15  # how often the nodes' load is read
    window: Period = 300  # load is taken over this time; at most 360 readings of it are kept
    aggregation: Literal["avg", "p50", "p90", "p95", "p99"] = "avg"  # how the window's readings are combined
    expiry: Period = 180  # an older reading does not count
    rank_weight: Annotated[Weight, Field(gt=0)] = 10  # what a full node costs, in cache points
    strategy: Literal["spread", "pack"] = "spread"  # `pack` fills nodes up to `load.target`

    @property
    def readings_kept(self) -> int:
        return min(math.ceil(self.window / self.poll_interval), _MOST_READINGS)


class DevicesConfig(Model):
    ignore: tuple[Name, ...] = ()  # more extended resources that are not devices, such as `example.com/*`


class PolicyConfig(Model):
    virtual_node_selector: Annotated[dict[str, str], Field(min_length=1)] = Field(default={"type": "virtual-kubelet"})
    start_timeout: Period = 300  # a pod that is unstarted this long on a virtual node shows a lack of stock
    out_of_stock_for: Period = 300  # how long that node is then skipped for the pod's compute class
    rollout_stuck_after: Duration = 5  # a new revision's pod may then borrow an old one's place in a full unit


class ReservationsConfig(Model):
    wait: Annotated[Duration, Field(le=4)] = 1  # filter's longest wait for reservations, shared by all pods; up to 4s
    expiry: Period = 30  # a reservation then lapses, unless its pod is bound or awaits a volume


class ApiConfig(Model):
    watch_timeout: Annotated[Period, Field(ge=1)] = 20  # a watch is renewed this often, or 5s later if silent
    stale_after: Period = 60  # a cache that is not known to be current for this long is not used
    writes_per_second: Annotated[float, Field(ge=1)] = 100  # limits background writes; bindings are not limited

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stale_after <= self.watch_timeout:
            raise ValueError("staleAfter: expected more than watchTimeout, or a quiet cache would go stale")
        return self


class WebhookConfig(Model):
    set_scheduler_name: bool = True  # with false, pods stay on the default scheduler and get only cache affinity
    use_sampled_profile: bool = True  # give that profile to pods with no policy, dataset or pod group
    unit_affinity: bool | None = None  # give pods their units as node affinity; unset, those with a hard spread


def _readable(profile: Json) -> Json:
    read_profile(profile)
    return profile


@cache
def _key_of(config: type[Model], section: type[Model]) -> str:
    return next(key for key, field in config.model_fields.items() if isinstance(field.default, section))


class CoreConfig(Model):
    """features/registry.py adds a section for each feature."""

    api_version: Literal["scheduler-extender/v1alpha1"] = "scheduler-extender/v1alpha1"
    kind: Literal["ExtenderConfiguration"] = "ExtenderConfiguration"
    scheduler_name: Name | None = None  # the scheduler that calls us; the chart sets it
    shortlist: Annotated[int, Field(ge=0, le=1_000_000)] = 1  # how many nodes filter returns; 0 is all
    profiles: tuple[Annotated[Json, AfterValidator(_readable)], ...] = ()  # kube-scheduler's, for their scoring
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
