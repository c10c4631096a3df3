"""The agent may only read, so the extender tells a pod's owner of an annotation that the agent cannot use."""

from functools import partial

from extender.features.feature import Feature, Runtime
from extender.features.qos.settings import fault_in
from extender.features.slo_config import AGENT_LABEL
from extender.runtime.events import Events
from extender.runtime.pacing import in_slices, paced
from extender.runtime.tasks import Job
from extender.state import Cluster, Pod

INVALID_ANNOTATION = "InvalidQosAnnotation"
_INTERVAL = 5


def is_agent(pod: Pod) -> bool:
    return AGENT_LABEL in pod.labels


class QosFeature(Feature):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._faults: dict[Pod, str] = {}
        cluster.bound_counted.subscribe(self._count)

    def _count(self, pod: Pod, sign: int) -> None:
        if sign < 0:
            self._faults.pop(pod, None)
        elif pod.qos_annotations and (fault := fault_in(dict(pod.qos_annotations))):
            self._faults[pod] = fault

    def controllers(self, runtime: Runtime) -> dict[str, Job]:
        return {"qos-annotations": partial(paced, partial(self._tell, runtime.events), _INTERVAL)}

    async def _tell(self, events: Events) -> None:
        async for pod, fault in in_slices(list(self._faults.items())):
            if any(map(is_agent, self.cluster.nodes.details[pod.row].pods)):
                events.record(pod, "Warning", INVALID_ANNOTATION, fault, news=fault)
