"""The `ip` section."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from extender.base.documents import Model
from extender.base.values import Duration, Name, Period, listed

IpSource = Literal["auto", "terway", "events", "cilium", "azure", "aws", "pod-cidr"]


class IpConfig(Model):
    sources: Annotated[tuple[IpSource, ...], BeforeValidator(listed)] = ("auto",)  # where IP limits come from
    condition: str = "SufficientIP"  # for `terway`: the node condition that reports a shortage
    condition_bad_value: bool = False  # its value in a shortage; true for a condition such as `IPExhausted`
    capacity_annotation: str = "k8s.aliyun.com/max-available-ip"  # for `terway`: the node annotation with the limit
    cooldown: Duration | None = None  # how long an IP stays in use after its pod is gone; unset, as the CNI needs
    stuck_after: Period = 30  # how long a pod must fail to get an IP, or a Cilium pool to grow, to be believed
    learnt_for: Period = 120  # a node with a learnt limit is then tried with one pod more
    subnet_label: Name = "topology.kubernetes.io/zone"  # the nodes with one value of it share a subnet
    subnet_empty_after: Annotated[int, Field(ge=0)] | None = None  # so many nodes; unset, 3 if they share one
    evict_stuck_pods: bool | None = None  # replace a pod that got no IP and never ran; unset, it is on under `auto`
    publish: bool = False  # write the `SufficientIP` condition where nobody else does
    preempt: bool = True  # let a pod of higher priority preempt for an IP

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
