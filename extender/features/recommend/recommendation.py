"""A workload's Recommendation, which holds its history too."""

import math
import uuid
from collections.abc import Collection
from dataclasses import dataclass, field

import msgspec

from extender.features.recommend import objects as api
from extender.features.recommend.history import DAY, Checkpoint, History
from extender.kube import objects
from extender.kube.quantity import Quantity, spelled
from extender.state import RESOURCES, Load, Pod, Workload

HISTORY_ANNOTATION = "scheduler-extender/history"
OURS = {"app.kubernetes.io/managed-by": "scheduler-extender"}
PROVIDED, SCALED_BY_HPA, OOM_KILLED = "RecommendationProvided", "ScaledByHPA", "OOMKilled"
_LABEL = "alpha.alibabacloud.com/recommendation-workload-"
_MOST_CONTAINERS = 32
_NAMES = uuid.UUID("0b0f3a5e-5b0c-4d0e-9a55-7d2f4c1e8a31")


class _Stored(msgspec.Struct):
    version: int
    containers: dict[str, Checkpoint]


def _quantities(load: Load) -> dict[str, Quantity]:
    return {resource: spelled(resource, amount) for resource, amount in zip(RESOURCES, load, strict=True)}


def _span(seconds: float) -> str:
    """Rounded down, so that too little never reads as enough."""
    size, unit = (3600, "h") if seconds >= 7200 else (60, "m") if seconds >= 120 else (1, "s")
    return f"{seconds // size:.0f}{unit}"


@dataclass(slots=True, eq=False)
class Profiled:
    """One workload."""

    workload: Workload
    histories: dict[str, History] = field(default_factory=dict)  # by container

    @property
    def name(self) -> str:
        """A UUID, as in ACK, but one that any leader can work out."""
        return str(uuid.uuid5(_NAMES, "/".join(self.workload)))

    @property
    def measured_at(self) -> float:
        return max((one.at for one in self.histories.values()), default=0)

    @property
    def seconds(self) -> float:
        return max((one.seconds for one in self.histories.values()), default=0)

    def history_of(self, container: str) -> History:
        """A container that has left the template makes room after a day."""
        if container not in self.histories:
            recent = sorted(self.histories.items(), key=lambda one: -one[1].at)[: _MOST_CONTAINERS - 1]
            self.histories = {name: one for name, one in recent if one.at > self.measured_at - DAY}
            self.histories[container] = History()
        return self.histories[container]

    def take_over(self, other: "Profiled") -> None:
        """Its histories replace ours, but for the OOM kills, which it may not know."""
        for name, history in other.histories.items():
            if own := self.histories.get(name):
                history.oom_at, history.after_oom = own.oom_at, own.after_oom
        self.histories = other.histories

    def note_oom_kills(self, pod: Pod) -> None:
        for kill in pod.oom_kills:
            if kill.container in self.histories:
                self.histories[kill.container].record_oom(kill.at, kill.request, kill.limit)

    def checkpoint(self) -> str:
        stored = _Stored(1, {name: one.checkpoint() for name, one in self.histories.items()})
        return msgspec.json.encode(stored).decode()

    def restore(self, checkpoint: str) -> None:
        """Raises ValueError."""
        stored = list(msgspec.json.decode(checkpoint, type=_Stored).containers.items())[:_MOST_CONTAINERS]
        self.histories = {name: History.restored(one) for name, one in stored}

    def recommendation(self, min_history: float, scaled_on: Collection[tuple[str, str]]) -> api.Recommendation:
        current = {name: one for name, one in sorted(self.histories.items()) if one.at > self.measured_at - DAY}
        known = {name: one for name, one in current.items() if one.seconds >= min_history}
        containers = tuple(
            api.ContainerRecommendation(
                name,
                _quantities(one.target()),
                _quantities(one.use()),
                tuple(each for each in RESOURCES if ("", each) in scaled_on or (name, each) in scaled_on),
            )
            for name, one in known.items()
        )
        conditions = [_provided(current, min_history)]
        if scaled := sorted({resource for _, resource in scaled_on}):
            said = f"An HPA scales on {' and '.join(scaled)}, so another request would change the number of replicas"
            conditions.append(objects.Condition(SCALED_BY_HPA, "True", SCALED_BY_HPA, said))
        if killed := [name for name, one in known.items() if one.remembers_oom]:
            said = f"The memory target of {', '.join(killed)} allows for an OOM kill"
            conditions.append(objects.Condition(OOM_KILLED, "True", OOM_KILLED, said))
        namespace, kind, name = self.workload
        labels = {"apiVersion": "apps-v1", "kind": kind, "name": name[:63].rstrip("-.")}
        return api.Recommendation(
            objects.Metadata(self.name, namespace, labels=OURS | {_LABEL + key: one for key, one in labels.items()}),
            api.RecommendationSpec(api.WorkloadRef("apps/v1", kind, name)),
            api.RecommendationStatus(api.RecommendedResources(containers), tuple(conditions)),
        )


def _provided(histories: dict[str, History], needed: float) -> objects.Condition:
    if not histories:
        return objects.Condition(PROVIDED, "False", "TooLittleHistory", "None of its pods has been measured yet")
    least = min(one.seconds for one in histories.values())
    if not (young := [name for name, one in histories.items() if one.seconds < needed]):
        return objects.Condition(PROVIDED, "True", "EnoughHistory", f"From {_span(least)} of history")
    said = f"Too little history for {', '.join(young)}: {_span(least)} of the {_span(math.ceil(needed))} needed"
    return objects.Condition(PROVIDED, "False", "TooLittleHistory", said)
