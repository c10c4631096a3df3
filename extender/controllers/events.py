"""Kubernetes events on pods, for what their owners would want to know."""

import logging
import time
import uuid
from collections.abc import Iterator

from cachetools import TTLCache

from extender.cluster.pods import Pod
from extender.config import SAMPLED_SUFFIX
from extender.controllers.writes import Write, WriteQueue
from extender.kube.objects import timestamp
from extender.kube.resources import EVENTS
from extender.placement import fit
from extender.placement.decision import Decision
from extender.placement.rules.policy import Outcome, unit_nodes

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 600
_MAX_BACKLOG = 5000


def warnings_about(decision: Decision) -> Iterator[tuple[str, str]]:
    """Reason and message of each mistake in how the pod and its policy are set up."""
    policy, pod, cluster = decision.policy, decision.case.pod, decision.case.cluster
    if policy is None:
        return
    if others := cluster.policies.matching(pod.namespace, pod.labels)[1:]:
        names = ", ".join(other.name for other in others[:10])
        yield (
            "MultipleResourcePolicies",
            f"ResourcePolicy {policy.name} applies, and not {names}: the most specific selector wins, then the oldest",
        )
    if pod.spec.scheduler_name.endswith(SAMPLED_SUFFIX):
        yield (
            "SampledProfile",
            f"The profile {pod.spec.scheduler_name} offers only a sample of the nodes, so ResourcePolicy "
            f"{policy.name} may skip a unit with room; use {pod.spec.scheduler_name.removesuffix(SAMPLED_SUFFIX)}",
        )
    if missing := policy.missing_labels(pod):
        yield (
            "MissingLabel",
            f"ResourcePolicy {policy.name} needs the pod to have the label {', '.join(missing)}",
        )
    nodes = cluster.nodes
    for seat, outcome in zip(policy.seats, decision.choice.outcomes, strict=False):
        if seat.unit.is_virtual and outcome in (Outcome.NO_FIT, Outcome.WAITING):
            members = unit_nodes(nodes, seat.unit)
            if members.any() and fit.barred(nodes, pod.spec)[members].all():
                taints = ", ".join(nodes.details[int(members.argmax())].taints)
                yield (
                    "MissingToleration",
                    f"Unit {seat.position + 1} of ResourcePolicy {policy.name} is out of reach: "
                    f"the pod has no toleration for the virtual node's taint ({taints})",
                )


class Events:
    def __init__(self, writes: WriteQueue | None) -> None:
        self._writes = writes
        self._recent: TTLCache[tuple[str, str], bool] = TTLCache(20_000, _REPEAT_SECONDS)

    def warn_about(self, decision: Decision) -> None:
        for reason, message in warnings_about(decision):
            self.record(decision.case.pod, "Warning", reason, message)

    def record(self, pod: Pod, kind: str, reason: str, message: str, notes: dict[str, str] | None = None) -> None:
        if (pod.uid, reason) in self._recent:
            return
        self._recent[pod.uid, reason] = True
        if self._writes is None:
            log.warning("%s: %s: %s", pod.key, reason, message)
        elif len(self._writes) < _MAX_BACKLOG:
            now = timestamp(time.time())
            subject = {"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
            event = {
                "metadata": {"name": f"{pod.name[:200].rstrip('.-')}.{uuid.uuid4().hex[:16]}", "annotations": notes},
                "involvedObject": {"apiVersion": "v1", "kind": "Pod", **subject},
                "type": kind,
                "reason": reason,
                "message": message,
                "source": {"component": "scheduler-extender"},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
            self._writes.add("event", f"{pod.uid}/{reason}", Write("create", EVENTS.at(pod.namespace), event))
