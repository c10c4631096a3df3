"""The `ip` section."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from extender.base.documents import Model
from extender.base.values import Duration, Name, Period, listed

IpSource = Literal["auto", "terway", "events", "cilium", "azure", "aws", "pod-cidr"]


class IpConfig(Model):
    sources: Annotated[tuple[IpSource, ...], BeforeValidator(listed)] = ("auto",)
    condition: str = "SufficientIP"
    condition_bad_value: bool = False
    capacity_annotation: str = "k8s.aliyun.com/max-available-ip"
    cooldown: Duration | None = None  # unset, it is that of the CNI that `auto` finds
    stuck_after: Period = 30
    learnt_for: Period = 120
    subnet_label: Name = "topology.kubernetes.io/zone"
    subnet_empty_after: Annotated[int, Field(ge=0)] | None = None  # likewise
    evict_stuck_pods: bool | None = None  # unset, it is on under `auto`
    publish: bool = False
    preempt: bool = True

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.evict_stuck_pods and not self.reads("events"):
            raise ValueError("evictStuckPods: expected events among the sources, which is how stuck pods are found")
        return self

    @property
    def is_auto(self) -> bool:
        return "auto" in self.sources

    def reads(self, source: IpSource) -> bool:
        return self.is_auto or source in self.sources

    @property
    def evicts_stuck_pods(self) -> bool:
        return self.is_auto if self.evict_stuck_pods is None else self.evict_stuck_pods
