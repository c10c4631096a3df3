"""Why nodes were refused: grouped by reason, with each node's figures and what would have to change."""

from collections.abc import Iterator

import numpy as np

from extender.kube.objects import Struct, Taint
from extender.kube.quantity import spelled
from extender.scheduling import OK, STATUSES, Evaluation, fit
from extender.state import Cluster, Pod

SCHEDULER = "kube-scheduler"


class RefusedNode(Struct):
    name: str
    figures: str


class Refused(Struct):
    rule: str
    reason: str
    count: int
    remedy: str
    nodes: list[RefusedNode]


def _group(cluster: Cluster, rule: str, reason: str, remedy: str, figures: dict[int, str]) -> Refused:
    nodes = sorted((RefusedNode(cluster.nodes.names[row], text) for row, text in figures.items()), key=lambda n: n.name)
    return Refused(rule, reason, len(nodes), remedy, nodes)


def _fit_figures(cluster: Cluster, pod: Pod, reason: str, row: int) -> str:
    nodes, node = cluster.nodes, cluster.nodes.details[row]
    if reason == fit.TAINTED:
        taints = (Taint(key.partition(" ")[2], value, key.partition(" ")[0]) for key, value in node.taints.items())
        barring = (one for one in taints if not any(own.tolerates(one) for own in pod.spec.tolerations))
        return ", ".join(f"{one.key}={one.value}:{one.effect}" for one in barring if one.effect != "PreferNoSchedule")
    if reason.startswith(fit.INSUFFICIENT):
        resource = reason.removeprefix(fit.INSUFFICIENT)
        free = max(nodes.allocatable[resource][row] - nodes.requested[resource][row], 0)
        return f"{spelled(resource, free)} free, {spelled(resource, pod.resources.requests[resource])} requested"
    labels = node.labels
    if reason == fit.SKEWED:
        unmet = (one.topology_key for one in pod.spec.hard_spread)
    else:
        unmet = (key for key, value in pod.spec.node_selector.items() if labels.get(key) != value)
    return ", ".join(f"{key}={labels[key]}" if key in labels else f"no label {key}" for key in unmet)


def by_scheduler(cluster: Cluster, pod: Pod) -> Iterator[Refused]:
    remedies = {
        fit.TAINTED: "add a toleration, or remove the taint or cordon",
        fit.UNSELECTED: "widen the pod's node selector or affinity",
        fit.SKEWED: "make room in the domain that has the fewest of these pods, or raise maxSkew",
        fit.SHUNNED: "move the pod that this one keeps away from",
        fit.REPELLED: "move the pod whose anti-affinity bars this one",
    }
    for reason, rows in fit.first_objections(cluster, pod).items():
        resource = reason.removeprefix(fit.INSUFFICIENT)
        wanted = spelled(resource, pod.resources.requests.get(resource, 0))
        remedy = remedies.get(reason, f"make room for {wanted} of {resource}, or request less")
        yield _group(cluster, SCHEDULER, reason, remedy, {row: _fit_figures(cluster, pod, reason, row) for row in rows})


def by_extender(evaluation: Evaluation) -> Iterator[Refused]:
    context, codes = evaluation.context, evaluation.choice.statuses
    for status in (STATUSES[code] for code in np.unique(codes[codes != OK]).tolist()):
        details = {row: evaluation.explain(status, row) for row in context.rows[codes == status.code].tolist()}
        figures, remedy = {row: one.figures for row, one in details.items()}, next(iter(details.values())).remedy
        yield _group(context.cluster, status.rule, status.reason, remedy, figures)
