"""The pods that wait in a snapshot for a cause that the model cannot evaluate. Placing them would be a false gain."""

from collections.abc import Callable

import msgspec

from extender.scheduling import is_rejected_by_us
from extender.state import DEFAULT_SCHEDULER, Cluster, Pod
from extender.tools.manifests import Found
from extender.tools.simulate.model import plugins
from extender.tools.simulate.scenario.history import tie_of
from extender.tools.simulate.scenario.snapshot import Snapshot

IS_GATED = "they have scheduling gates"
HAS_ONE_NODE = "they can run on one node only, and do not run there today"
HAS_NO_SCHEDULER = "their scheduler has placed no pod"
IS_UNEXPLAINED = "their scheduler refuses them for a cause that the files do not show"


def held_pods(
    snapshot: Snapshot, new_cluster: Callable[[], Cluster], now: float, *, reschedules: bool
) -> dict[Pod, str]:
    """Each with the reason."""
    cluster = new_cluster()
    ports = plugins.HostPorts()
    waiting = [found for found in snapshot.pods if not found.pod.node]
    schedulers = {DEFAULT_SCHEDULER, cluster.config.scheduler_name}
    schedulers.update(pod.scheduler for _, pod in snapshot.pods if pod.node)
    for name in set(cluster.nodes.existing()) - snapshot.nodes:  # a scenario's
        cluster.remove_node(name, now)
    for source, original in (found for on_node in snapshot.on_node.values() for found in on_node) if waiting else ():
        cluster.set_pod(pod := msgspec.structs.replace(original), now)
        ports.count(pod, source.spec, 1)

    def fits(pod: Pod) -> bool:
        return len(plugins.feasible_rows(cluster, ports, pod)) > 0

    def reason(found: Found) -> str | None:
        pod = found.pod
        if pod.spec.scheduling_gates:
            return IS_GATED
        if pod.is_tied_to_its_node:
            return HAS_ONE_NODE
        if found.source.metadata.uid and not pod.unscheduled_reason and pod.scheduler not in schedulers:
            return HAS_NO_SCHEDULER  # a pod with no UID is hand-written, and no scheduler has seen it
        # One that lacks room today may get it from a scenario's new nodes. Room that a replay frees could be anywhere.
        if tie := tie_of(cluster, found):
            return tie if reschedules or fits(pod) else None
        is_theirs = pod.is_unschedulable and not is_rejected_by_us(pod)
        return IS_UNEXPLAINED if is_theirs and fits(pod) else None

    return {found.pod: why for found in waiting if (why := reason(found))}
