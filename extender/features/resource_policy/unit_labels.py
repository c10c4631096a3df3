"""Which of a unit's labels may go on a pod. One that hides it from its owner has it replaced without end."""

import time

from extender.features.resource_policy.owners import Owners
from extender.kube.selectors import selects
from extender.runtime.events import Events
from extender.state.pods.pods import Pod
from extender.state.units.policy import PolicyUnit
from extender.state.units.policy_spec import CLASS_DEFAULTS


class UnitLabels:
    def __init__(self, owners: Owners, events: Events) -> None:
        self._owners = owners
        self._events = events

    async def allowed(self, pod: Pod, unit: PolicyUnit) -> dict[str, str]:
        """Raises ApiError."""
        labels = unit.spec.labels
        new = [key for key, value in labels.items() if pod.labels.get(key) != value]
        if not (new and pod.workload):
            return labels
        owner = f"{pod.workload.kind} {pod.workload.name}"
        if selector := await self._owners.selector_of(pod):
            unsafe = [key for key in new if not selects(selector, {**pod.labels, key: labels[key]})]
            cause = f"it would take the pod out of the selector of {owner}"
        else:
            unsafe = [key for key in new if key in pod.labels and key not in CLASS_DEFAULTS]
            cause = f"the pod has a value of its own, and the selector of {owner} cannot be read"
        if unsafe:
            self.complain(pod, unit, f"{', '.join(unsafe)} is not written, as {cause}")
        return {key: value for key, value in labels.items() if key not in unsafe}

    def complain(self, pod: Pod, unit: PolicyUnit, error: str) -> None:
        """To the owners of both the pod and the policy."""
        complaint = f"units[{unit.position}].podLabels: {error}"
        unit.policy.complaint = complaint, time.time()
        self._events.record(pod, "Warning", "LabelsWithheld", f"ResourcePolicy {unit.policy.name}: {complaint}")
