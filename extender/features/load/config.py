"""The `load` section, which also takes ACK's spellings."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from extender.base.documents import Model
from extender.base.prometheus_access import PrometheusAccess
from extender.base.values import Duration, Name, Period, Threshold, Weight
from extender.state import Measured, UsageConfig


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


class PrometheusQueries(Model):
    """Each gives one series a node: the share of the node in use, from 0 to 1."""

    cpu: Name = '1 - avg by ($node) (rate(node_cpu_seconds_total{mode="idle"}[2m]))'  # each node's share, from 0 to 1
    memory: Name = "1 - avg by ($node) (node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)"  # likewise


class PrometheusConfig(PrometheusAccess):
    queries: PrometheusQueries = PrometheusQueries()
    node_label: Name = "node"  # holds the node's name or address, or else `instance` does; `$node` in the queries
    span: Duration = 120  # how far back the queries look


class Target(Model):
    cpu: Annotated[Threshold, Field(gt=0)] = 55  # what `pack` fills a node to, in percent; or set `target: 55`
    memory: Annotated[Threshold, Field(gt=0)] = 80  # the same for memory

    @model_validator(mode="before")
    @classmethod
    def _a_number_is_for_cpu(cls, data: Any) -> Any:
        return data if isinstance(data, dict | Target) else {"cpu": data}


class LoadConfig(UsageConfig):
    source: Literal["auto", "metrics-server", "prometheus", "koordinator", "none"] = "auto"  # where load is read
    thresholds: dict[Measured, Threshold] = Field(default_factory=dict)  # percentages, as in `{cpu: 65, memory: 95}`
    weights: dict[Measured, Weight] = Field(default={"cpu": 1, "memory": 1})  # how much each resource counts
    target: Target = Target()
    learn: bool = True  # estimate a pod from what its workload's replicas use
    pod_poll_interval: Period = 60  # how often pods are measured; stretched to a second for every 500 pods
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
    def readings_kept(self) -> int:
        """Koordinator aggregates on the node."""
        return 1 if self.source == "koordinator" else super().readings_kept

    @property
    def learns(self) -> bool:
        return self.learn and self.source != "none"
