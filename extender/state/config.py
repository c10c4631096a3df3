"""The config file: its keys, their defaults, and the other products' spellings that it accepts."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import durationpy
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from extender.base.documents import InputError, Model, parse_yaml, read_document, validated

MAX_SAMPLES = 360
DEFAULT_SCHEDULER = "default-scheduler"
SAMPLED_SUFFIX = "-sampled"  # names the scheduler profile that offers a sample of the nodes


def seconds(duration: object) -> float:
    """A Go duration, such as `1m30s`, in seconds."""
    try:
        return float(durationpy.from_str(str(duration)).total_seconds())
    except ValueError:
        raise ValueError(f"expected a duration such as 30s, 5m or 1h, got {duration!r:.60}") from None


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _without_sign(percent: object) -> object:
    return percent.removesuffix("%") if isinstance(percent, str) else percent


def _not_a_share(percent: float) -> float:
    if 0 < percent < 1:
        raise ValueError(f"expected a percentage, such as {percent * 100:g}, got {percent:g}")
    return percent


def _switch_or_auto(value: object) -> object:
    try:
        return "auto" if str(value).lower() == "auto" else TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(f"expected true, false or auto, got {value!r:.60}") from None


Duration = Annotated[float, BeforeValidator(seconds), Field(ge=0)]
Period = Annotated[float, BeforeValidator(seconds), Field(gt=0)]
Percent = Annotated[float, BeforeValidator(_without_sign), Field(ge=0, le=100)]
Threshold = Annotated[Percent, AfterValidator(_not_a_share)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Name = Annotated[str, Field(min_length=1)]
Resource = Literal["cpu", "memory"]
IpSource = Literal["auto", "terway", "events", "cilium", "azure", "aws", "pod-cidr"]
RESOURCES: tuple[Resource, Resource] = ("cpu", "memory")


def _respell(data: Any, theirs: str, ours: str, value_key: str) -> Any:
    """Turn one of ACK's lists of {resourceName, <value_key>} into our mapping."""
    if not isinstance(data, dict) or theirs not in data:
        return data
    if data.get(ours):
        raise ValueError(f"set {ours} or {theirs}, not both")
    rest = dict(data)
    entries = rest.pop(theirs) or []
    wanted = {"resourceName", value_key}
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and set(entry) == wanted for entry in entries):
        raise ValueError(f"{theirs}: expected a list of {{resourceName, {value_key}}}")
    return rest | {ours: {str(entry["resourceName"]): entry[value_key] for entry in entries} or None}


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


class PrometheusQueries(Model):
    """Each gives one series a node: the share of the node in use, from 0 to 1."""

    cpu: Name = '1 - avg by ($node) (rate(node_cpu_seconds_total{mode="idle"}[2m]))'
    memory: Name = "1 - avg by ($node) (node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)"


class PrometheusConfig(Model):
    url: Annotated[str, Field(pattern=r"^https?://[^/@\s]+(/\S*)?$")] | None = None
    queries: PrometheusQueries = PrometheusQueries()
    node_label: Name = "node"
    span: Duration = 120
    bearer_token_file: str | None = None
    ca_file: str | None = None


class Target(Model):
    cpu: Annotated[Threshold, Field(gt=0)] = 55
    memory: Annotated[Threshold, Field(gt=0)] = 80

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_for_cpu(cls, data: Any) -> Any:
        return data if isinstance(data, dict | Target) else {"cpu": data}


class LoadConfig(Model):
    source: Literal["auto", "metrics-server", "prometheus", "koordinator", "none"] = "auto"
    poll_interval: Period = 15
    window: Period = 300
    aggregation: Literal["avg", "p50", "p90", "p95", "p99"] = "avg"
    expiry: Period = 180
    thresholds: dict[Resource, Threshold] = Field(default_factory=dict)
    weights: dict[Resource, Weight] = Field(default={"cpu": 1, "memory": 1})
    rank_weight: Annotated[Weight, Field(gt=0)] = 10
    strategy: Literal["spread", "pack"] = "spread"
    target: Target = Target()
    learn: bool = True
    pod_poll_interval: Period = 60
    prometheus: PrometheusConfig = PrometheusConfig()

    @model_validator(mode="before")
    @classmethod
    def _accept_ack(cls, data: Any) -> Any:
        data = _respell(data, "loadAwareThreshold", "thresholds", "threshold")
        return _respell(data, "loadAwareResourceWeight", "weights", "resourceWeight")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not any(self.weights.values()):
            raise ValueError("weights: expected at least one weight above 0")
        if self.source == "prometheus" and not self.prometheus.url:
            raise ValueError("prometheus.url: this key is required when source is prometheus")
        return self

    @property
    def learns(self) -> bool:
        return self.learn and self.source != "none"


class DevicesConfig(Model):
    ignore: tuple[Name, ...] = ()


class Tier(Model):
    name: Name
    weight: Weight


def _tiers_of_fluid_profile(profile: Any) -> dict[str, Any]:
    """Fluid nests YAML in strings twice: the profile in its ConfigMap, and the plugin's args in that."""

    def unfold(value: Any) -> Any:
        return next(iter(parse_yaml(value)), {}) if isinstance(value, str) else value

    try:
        plugins = unfold(profile).get("pluginConfig") or []
        found = [unfold(one["args"]) for one in plugins if one["name"] == "NodeAffinityWithCache"]
        return {key: args.get(key) or [] for args in found for key in ("preferred", "required")}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError("pluginsProfile: expected Fluid's profile, with pluginConfig: [{name, args}]") from None


class CacheConfig(Model):
    preferred: tuple[Tier, ...] = (
        Tier(name="fluid.io/node", weight=100),
        Tier(name="topology.kubernetes.io/zone", weight=50),
        Tier(name="topology.kubernetes.io/region", weight=20),
    )
    required: tuple[Name, ...] = ("fluid.io/node",)
    avoid_cache_nodes: bool = True
    avoid_margin: Percent = 20

    @model_validator(mode="before")
    @classmethod
    def _accept_fluid(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "pluginsProfile" not in data:
            return data
        if data.get("preferred") or data.get("required"):
            raise ValueError("set pluginsProfile, or preferred and required, not both")
        rest = dict(data)
        tiers = _tiers_of_fluid_profile(rest.pop("pluginsProfile") or {})
        return rest | tiers


class PolicyConfig(Model):
    virtual_node_selector: Annotated[dict[str, str], Field(min_length=1)] = Field(default={"type": "virtual-kubelet"})
    start_timeout: Period = 300
    out_of_stock_for: Period = 300
    rollout_stuck_after: Duration = 5


class ClaimsConfig(Model):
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


class Namespaces(Model):
    include: tuple[Name, ...] = ()
    exclude: tuple[Name, ...] = ("kube-system",)


class ReturnConfig(Model):
    enabled: bool = False
    room_for: Duration = 600


class RebalanceConfig(Model):
    enabled: bool = False
    dry_run: bool = False
    interval: Period = 60
    sustained_for: Duration = 600
    high_thresholds: dict[Resource, Threshold] = Field(default_factory=dict)
    max_per_node: Annotated[int, Field(ge=1)] = 2
    max_per_workload: Annotated[int, Field(ge=1)] = 1
    max_per_round: Annotated[int, Field(ge=1)] = 10
    evict_empty_dir: bool = False
    replacement_grace: Duration = 3600
    namespaces: Namespaces = Namespaces()
    return_to_earlier_unit: ReturnConfig = ReturnConfig()


class WebhookConfig(Model):
    set_scheduler_name: bool = True
    use_sampled_profile: bool = True
    unit_affinity: bool | None = None  # unset, it is for pods with a hard spread


class AutoscalingConfig(Model):
    enabled: Annotated[bool | Literal["auto"], BeforeValidator(_switch_or_auto)] = "auto"
    namespace: Name | None = None
    max_stand_ins: Annotated[int, Field(ge=0, le=10_000)] = 1000
    growth_timeout: Period = 600
    grace: Period = 10
    image: Name = "stand-in.invalid/never-runs:1"
    ip_taint: bool = True
    ip_taint_after: Duration = 5
    keep_nodes: bool = True


_SECTION_OF_BORROWED_KEY = {
    "loadAwareThreshold": "load",
    "loadAwareResourceWeight": "load",
    "pluginsProfile": "cache",
}


class Config(Model):
    api_version: Literal["scheduler-extender/v1alpha1"] = "scheduler-extender/v1alpha1"
    kind: Literal["ExtenderConfiguration"] = "ExtenderConfiguration"
    scheduler_name: Name | None = None
    shortlist: Annotated[int, Field(ge=0, le=1_000_000)] = 16
    ip: IpConfig = IpConfig()
    load: LoadConfig = LoadConfig()
    devices: DevicesConfig = DevicesConfig()
    cache: CacheConfig = CacheConfig()
    policy: PolicyConfig = PolicyConfig()
    claims: ClaimsConfig = ClaimsConfig()
    api: ApiConfig = ApiConfig()
    rebalance: RebalanceConfig = RebalanceConfig()
    webhook: WebhookConfig = WebhookConfig()
    autoscaling: AutoscalingConfig = AutoscalingConfig()

    @property
    def installation(self) -> str:
        """Tells our marks on nodes from those of another extender in the cluster. It is a valid label value."""
        return (self.scheduler_name or DEFAULT_SCHEDULER)[:63].rstrip("-.")

    def with_autoscaling(self, **changes: object) -> Self:
        return self.model_copy(update={"autoscaling": self.autoscaling.model_copy(update=changes)})

    @model_validator(mode="before")
    @classmethod
    def _accept_borrowed_keys_at_the_top(cls, data: Any) -> Any:
        for key, section in _SECTION_OF_BORROWED_KEY.items():
            if isinstance(data, dict) and key in data and isinstance(data.get(section) or {}, dict):
                data = dict(data)
                data[section] = (data.get(section) or {}) | {key: data.pop(key)}
        return data

    @model_validator(mode="after")
    def _evictions_cannot_bounce(self) -> Self:
        rebalance = self.rebalance
        for resource, high in rebalance.high_thresholds.items():
            scheduling = self.load.thresholds.get(resource, 0)
            if 0 < high < scheduling:
                raise ValueError(
                    f"rebalance.highThresholds.{resource}: expected at least load.thresholds.{resource} "
                    f"({scheduling:g}), got {high:g}; pods would be placed where they are then evicted"
                )
            if self.load.strategy == "pack" and 0 < high <= (target := getattr(self.load.target, resource)):
                raise ValueError(
                    f"rebalance.highThresholds.{resource}: expected more than load.target.{resource} "
                    f"({target:g}), got {high:g}; pods would be packed where they are then evicted"
                )
        has_work = any(rebalance.high_thresholds.values()) or rebalance.return_to_earlier_unit.enabled
        if rebalance.enabled and not has_work:
            raise ValueError("rebalance.highThresholds: expected a threshold, such as {cpu: 75}")
        return self


def read_config(path: Path) -> Config:
    """From an ExtenderConfiguration, or from the ConfigMap of Fluid's webhook."""
    match document := read_document(path):
        case {"kind": "ConfigMap", "data": {"pluginsProfile": profile}}:
            document = {"pluginsProfile": profile}
        case {"kind": "ConfigMap"}:
            raise InputError(
                f"{path}: data.pluginsProfile: this key is required, as only Fluid's ConfigMap is read whole; "
                "from any other, save the config that it holds as a file"
            )
    return validated(document, Config, path)
