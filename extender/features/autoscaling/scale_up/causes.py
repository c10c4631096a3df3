"""Why kube-scheduler refused a pod, from its message, and whether a stand-in would be refused for the same."""

import re

from extender.scheduling import STATUSES
from extender.state import Pod

# As in "0/3 nodes are available: 1 Insufficient cpu, 2 Too many pods. preemption: ...".
_SUMMARY = re.compile(r"nodes are available: (.*?)\.?(?:(?<=\.) |$)")
_COUNT = re.compile(r"(?:^|, )[0-9]+ ")
_SPREAD = "node(s) didn't match pod topology spread constraints"
_CARRIED = (
    "Insufficient ",
    "Too many pods",
    "node(s) were unschedulable",
    "node(s) had untolerated taint",
    "node(s) didn't match Pod's node affinity/selector",
    "node(s) didn't match pod anti-affinity rules",
    "node(s) didn't satisfy existing pods anti-affinity rules",
    "node(s) didn't match PersistentVolume's node affinity",
    "node(s) had volume node affinity conflict",
    "node(s) had no available volume zone",
)


def _summary(pod: Pod) -> str:
    found = _SUMMARY.search(pod.pending.unschedulable_message) if pod.pending else None
    return found[1] if found else ""


def _causes(pod: Pod) -> list[str]:
    return _COUNT.split(_summary(pod))[1:]


def apart_from_nodes(pod: Pod) -> str:
    """A cause that no new node would end, such as a PVC that is missing. kube-scheduler counts no nodes for those."""
    if (summary := _summary(pod)) and not _COUNT.match(summary):
        return summary
    return next((cause for cause in _causes(pod) if "ReadWriteOncePod" in cause), "")


def not_carried(pod: Pod) -> str:
    """A cause that keeps the pod off some node, and that neither a stand-in nor we know of. It may be any plugin's."""
    spread = [_SPREAD] if pod.spec.hard_spread else []  # any other is the profile's default
    known = (*_CARRIED, *spread, *(one.reason for one in STATUSES.values()))
    return next((cause for cause in _causes(pod) if not cause.startswith(known)), "")
