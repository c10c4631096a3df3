"""The scenario file: its keys and their defaults."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from extender.base.documents import MAX_SETTINGS_BYTES, Model
from extender.base.values import Duration, Name, Percent, Period, Threshold, listed
from extender.features.registry import Config
from extender.kube.quantity import amount
from extender.state import Measured

MAX_NODES = 20_000
MAX_PODS = 2_000_000  # created in one run
MAX_READINGS = 50_000
MAX_WORKLOADS = 100_000
MAX_NAME_LENGTH = 253  # as in Kubernetes; every pod of a workload has a copy

Count = Annotated[int, Field(ge=0, le=MAX_PODS)]
NodeCount = Annotated[int, Field(ge=0, le=MAX_NODES)]
Amount = Annotated[float, Field(ge=0, le=1e9)]


def _quantities(listed: dict[str, str]) -> dict[str, str]:
    for resource, quantity in listed.items():
        amount(resource, quantity)
    return listed


def _a_minute_or_more(seconds: float) -> float:
    if seconds < 60:
        raise ValueError(f"expected 1m or more, got {seconds:g}s")
    return seconds


Resources = Annotated[dict[str, str], AfterValidator(_quantities)]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed)]


class Taint(Model):
    key: Name
    value: str = ""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]

    @model_validator(mode="before")
    @classmethod
    def _as_kubectl_spells_it(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        if parts := re.fullmatch(r"(?P<key>[^=:]+)(=(?P<value>[^:]*))?:(?P<effect>\w+)", data):
            return parts.groupdict("")
        raise ValueError(f"expected a taint such as key=value:NoSchedule, got {data!r:.60}")


class Toleration(Model):
    key: str = ""
    operator: Literal["Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: str = ""
    effect: str = ""

    @model_validator(mode="before")
    @classmethod
    def _a_key_alone(cls, data: Any) -> Any:
        return {"key": data, "operator": "Exists"} if isinstance(data, str) else data


class Pool(Model):
    name: Name
    size: NodeCount = 1
    min_size: NodeCount = 0
    max_size: NodeCount | None = None
    cpu: str = "8"
    memory: str = "32Gi"
    max_pods: Count = 110
    extra: Resources = Field(default_factory=dict)
    ips: Count | None = None
    zone: Names = ()
    region: Name | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    taints: tuple[Taint, ...] | None = None
    price: Amount = 0
    virtual: bool = False

    @model_validator(mode="after")
    def _valid_size(self) -> Self:
        _quantities({"cpu": self.cpu, "memory": self.memory})
        if self.max_size is None and self.min_size:
            raise ValueError("maxSize: this key is required with minSize")
        if self.max_size is not None and not self.min_size <= self.size <= self.max_size:
            raise ValueError(f"size: expected from minSize to maxSize, got {self.size}")
        return self

    @property
    def is_autoscaled(self) -> bool:
        return self.max_size is not None

    @property
    def node_names(self) -> list[str]:
        """With those that an autoscaler could add."""
        return [f"{self.name}-{number}" for number in range(1, (self.max_size or self.size) + 1)]


class Dataset(Model):
    name: Name
    namespace: Name = "default"
    nodes: Names = ()


class Usage(Model):
    """Percentages are of the amounts in `of`, or else of a pod's limit, or else of its request."""

    cpu: Amount = 50
    memory: Amount = 60
    spread: Percent = 30
    swing: Percent = 20
    period: Period = 6 * 3600
    traces: Name | None = None
    match: str = ""
    shared: bool = False  # a workload's replicas run alike
    of: Annotated[dict[Measured, str], AfterValidator(_quantities)] = Field(default_factory=dict)


class Behaviour(Model):
    """What a manifest cannot say."""

    copies: Annotated[Count, Field(ge=1, le=MAX_WORKLOADS)] = 1
    start: Duration = 0
    ramp_up: Duration = 0
    lifetime: Annotated[Period, Field(ge=1)] | None = None
    roll_every: Annotated[Period, AfterValidator(_a_minute_or_more)] | None = None
    roll_strategy: Literal["RollingUpdate", "Recreate"] = "RollingUpdate"
    usage: Usage | None = None

    @property
    def renewals_a_second(self) -> float:
        return sum(1 / period for period in (self.lifetime, self.roll_every) if period)


class Workload(Behaviour):
    manifest: dict[str, Any] | None = None
    name: Name | None = None
    namespace: Name = "default"
    kind: Literal["Deployment", "StatefulSet", "Job"] = "Deployment"
    replicas: Count = 1
    requests: Resources = Field(default_factory=dict)
    limits: Resources = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)
    datasets: Names = ()
    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _an_ordinary_manifest(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and "metadata" in data):
            return data
        theirs = {key: data[key] for key in ("apiVersion", "kind", "metadata", "spec", "status") if key in data}
        ours = {key: value for key, value in data.items() if key not in theirs}
        Behaviour.model_validate(ours)
        return ours | {"manifest": theirs}

    @model_validator(mode="after")
    def _named(self) -> Self:
        if not (self.name or self.manifest):
            raise ValueError("name: this key is required")
        for resource in self.requests.keys() & self.limits.keys():
            if amount(resource, self.requests[resource]) > amount(resource, self.limits[resource]):
                raise ValueError(f"requests.{resource}: expected no more than the limit")
        return self


class Scale(Model):
    workload: Name
    replicas: Count


class Burst(Model):
    workload: Name
    pods: Count


class Rollout(Model):
    workload: Name


class SomeNodes(Model):
    pool: Name | None = None
    count: NodeCount | None = None
    nodes: Names = ()

    @model_validator(mode="after")
    def _names_some(self) -> Self:
        if bool(self.pool) == bool(self.nodes):
            raise ValueError("expected either pool or nodes")
        return self


class ExhaustIps(SomeNodes):
    announced: bool = True


class OutOfStock(SomeNodes):
    compute_class: Name = Field(default="*", alias="class")
    announced: bool = True


class Event(Model):
    at: Duration
    lasts: Period | None = Field(default=None, alias="for")
    scale: Scale | None = None
    burst: Burst | None = None
    rollout: Rollout | None = None
    lose_nodes: SomeNodes | None = None
    exhaust_ips: ExhaustIps | None = None
    out_of_stock: OutOfStock | None = None

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        actions = self.scale, self.burst, self.rollout, self.lose_nodes, self.exhaust_ips, self.out_of_stock
        if sum(action is not None for action in actions) != 1:
            raise ValueError("expected one of scale, burst, rollout, loseNodes, exhaustIps and outOfStock")
        if self.scale and self.lasts:
            raise ValueError("for: a scale event has no end; add a second one")
        if self.rollout and self.lasts:
            raise ValueError("for: a rollout ends when its last replica is replaced")
        return self

    @property
    def befalls_nodes(self) -> bool:
        return not (self.scale or self.burst or self.rollout)


class Readings(Model):
    interval: Period = 60
    delay: Duration = 30


class Autoscaler(Model):
    starts_in: Duration = 120
    unneeded_for: Duration = 600


class Scenario(Model):
    api_version: Literal["scheduler-extender/v1alpha1"] = "scheduler-extender/v1alpha1"
    kind: Literal["Scenario"] = "Scenario"
    description: str = ""
    duration: Period = 3600
    hot_above: Threshold = 65
    memory_hot_above: Threshold = 90
    readings: Readings = Readings()
    usage: Usage = Usage()
    existing_pods: Literal["keep", "reschedule"] = "keep"
    config: Config = Config()
    autoscaler: Autoscaler = Autoscaler()
    pools: tuple[Pool, ...] = ()
    datasets: tuple[Dataset, ...] = ()
    policies: tuple[dict[str, Any], ...] = ()
    workloads: tuple[Workload, ...] = ()
    events: tuple[Event, ...] = ()

    @property
    def states_usage(self) -> bool:
        return "usage" in self.model_fields_set or any(workload.usage for workload in self.workloads)

    @property
    def heat(self) -> str:
        return f"{self.hot_above:g}% CPU or {self.memory_hot_above:g}% memory"

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if sum(pool.max_size or pool.size for pool in self.pools) > MAX_NODES:
            raise ValueError(f"pools: expected at most {MAX_NODES:,} nodes")
        if sum(len(pool.model_dump_json()) * (pool.max_size or pool.size) for pool in self.pools) > MAX_SETTINGS_BYTES:
            raise ValueError(f"pools: their nodes expand to more than the limit of {MAX_SETTINGS_BYTES // 2**20} MiB")
        if sum(workload.copies for workload in self.workloads) > MAX_WORKLOADS:
            raise ValueError(f"workloads: with their copies, more than the limit of {MAX_WORKLOADS:,}")
        if self.duration / self.readings.interval > MAX_READINGS:
            raise ValueError(f"duration: expected at most {MAX_READINGS:,} times readings.interval")
        for index, workload in enumerate(self.workloads):
            if workload.start >= self.duration:
                raise ValueError(f"workloads[{index}].start: expected a time before the end of the duration")
        for index, event in enumerate(self.events):
            if event.at >= self.duration:
                raise ValueError(f"events[{index}].at: expected a time before the end of the duration")
        return self
