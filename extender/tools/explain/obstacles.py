"""What keeps a pod Pending whatever room there is, as kube-scheduler never gets as far as asking us."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from extender.features.cache.datasets import Datasets
from extender.kube.resources import PVCS
from extender.state import CHARTS_SCHEDULER, DEFAULT_SCHEDULER, Cluster, Pod, profiles_of


class Obstacle(NamedTuple):
    cause: str
    remedy: str


def missing_pvcs(cluster: Cluster, pod: Pod) -> list[str]:
    keys = dict.fromkeys(f"{pod.namespace}/{name}" for name in pod.spec.pvc_names)
    return [] if PVCS in cluster.unread else [key for key in keys if key not in cluster[Datasets].pvcs]


def _schedulers(cluster: Cluster) -> set[str]:
    """No object lists them, so besides the usual ones these are all that have placed or refused a pod."""
    seen = {pod.scheduler for pod in cluster.pods.values() if pod.node or pod.is_unschedulable or pod.is_hidden}
    return seen | profiles_of(cluster.config.scheduler_name or CHARTS_SCHEDULER, DEFAULT_SCHEDULER)


def obstacles_to(cluster: Cluster, pod: Pod) -> Iterator[Obstacle]:
    name, known = pod.scheduler or DEFAULT_SCHEDULER, _schedulers(cluster)
    if name not in known:
        hint = "".join(f" (did you mean {near}?)" for near in get_close_matches(name, known, 1))
        yield Obstacle(
            f"it names the scheduler {name}, and nothing shows that one runs{hint}",
            f"correct schedulerName; or if {name} is the extender's, pass its --config",
        )
    if pod.spec.scheduling_gates:
        yield Obstacle("it has scheduling gates", "whoever set the scheduling gates removes them")
    for key in missing_pvcs(cluster, pod):
        if key in cluster[Datasets].known:
            yield Obstacle(f"the Dataset {key} has no PVC yet", f"bind a runtime to the Dataset {key}")
        else:
            yield Obstacle(f"the PVC {key} is not found", f"create the PVC {key}, or add it to the files of --cluster")
    nodes = cluster.nodes
    for key in dict.fromkeys(one.topology_key for one in pod.spec.hard_spread):
        if nodes.present.any() and not nodes.labels.codes(key).any():
            yield Obstacle(
                f"its topology spread needs the label {key}, which no node has",
                f"correct topologyKey, or give nodes the label {key}",
            )
