"""Why nodes were refused: grouped by reason, with each node's figures and what would have to change."""

from collections.abc import Iterator

import numpy as np

from extender.cluster.pods import Pod
from extender.cluster.state import Cluster
from extender.config import RESOURCES
from extender.jit import Ints
from extender.kube.objects import Struct, Taint
from extender.kube.quantity import spelled
from extender.placement import fit
from extender.placement.decision import Decision
from extender.placement.verdict import Verdict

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
    nodes = cluster.nodes
    if reason == fit.TAINTED:
        taints = (
            Taint(key.partition(" ")[2], value, key.partition(" ")[0])
            for key, value in nodes.details[row].taints.items()
        )
        barring = (one for one in taints if not any(own.tolerates(one) for own in pod.spec.tolerations))
        return ", ".join(f"{one.key}={one.value}:{one.effect}" for one in barring if one.effect != "PreferNoSchedule")
    if reason.startswith(fit.INSUFFICIENT):
        resource = reason.removeprefix(fit.INSUFFICIENT)
        free = max(nodes.allocatable[resource][row] - nodes.requested[resource][row], 0)
        return f"{spelled(resource, free)} free, {spelled(resource, pod.demand.requests[resource])} requested"
    labels = nodes.details[row].labels
    unmet = (key for key, value in pod.spec.node_selector.items() if labels.get(key) != value)
    return ", ".join(f"{key}={labels[key]}" if key in labels else f"no label {key}" for key in unmet)


def by_scheduler(cluster: Cluster, pod: Pod) -> Iterator[Refused]:
    remedies = {
        fit.TAINTED: "add a toleration, or remove the taint or cordon",
        fit.UNSELECTED: "widen the pod's node selector or affinity",
        fit.REPELLED: "move the pod whose anti-affinity bars this one",
    }
    for reason, rows in fit.first_objections(cluster, pod).items():
        resource = reason.removeprefix(fit.INSUFFICIENT)
        wanted = spelled(resource, pod.demand.requests.get(resource, 0))
        remedy = remedies.get(reason, f"make room for {wanted} of {resource}, or request less")
        yield _group(cluster, SCHEDULER, reason, remedy, {row: _fit_figures(cluster, pod, reason, row) for row in rows})


def _figures(decision: Decision, verdict: Verdict, row: int) -> str:
    cluster, pod = decision.case.cluster, decision.case.pod
    nodes, usage = cluster.nodes, cluster.usage
    if verdict is Verdict.NO_IP:
        return f"{nodes.ips_used[row]} of {nodes.ip_capacity[row]} IPs in use"
    if verdict is Verdict.IP_SHORTAGE:
        return f"{cluster.config.ip.condition}=False"
    if verdict is Verdict.HOT:
        percent = (
            100 * (usage.measured[row] + usage.unreported[row] + pod.demand.estimate) / np.maximum(nodes.size[row], 1)
        )
        limits = zip(RESOURCES, percent, nodes.thresholds[row], strict=True)
        return ", ".join(
            f"{name} {used:.0f}% with the pod, limit {most:g}%" for name, used, most in limits if 0 < most < used
        )
    if verdict.rule == "policy" and decision.policy and (units := cluster.policies.units_on(decision.policy, row)):
        return f"unit {', '.join(str(index + 1) for index in units)}"
    return ""


def _remedy(decision: Decision, verdict: Verdict) -> str:
    needs, policy = decision.needs, decision.policy
    datasets = ", ".join([dataset.key for dataset in needs.required] + needs.unseen_claims)
    missing = ", ".join(policy.missing_labels(decision.case.pod)) if policy else ""
    return {
        Verdict.NO_IP: "free a pod IP, or give the node more",
        Verdict.IP_SHORTAGE: "give the node's subnet more IPs",
        Verdict.HOT: "let the node cool, or raise load.thresholds",
        Verdict.NO_CACHE: f"put a cache worker of {datasets} within reach, or drop the pod's `required` label",
        Verdict.OUT_OF_STOCK: "wait for stock, or add a unit with another compute class",
        Verdict.LATER_UNIT: "make room in the earlier unit, or change whenTryNextUnits",
        Verdict.UNIT_FULL: "raise the unit's max or maxResources, or remove one of its pods",
        Verdict.MISSING_LABEL: f"give the pod the label {missing}",
        Verdict.OUTSIDE_UNITS: "add a unit that selects these nodes",
    }.get(verdict, "wait a moment")


def by_extender(decision: Decision) -> Iterator[Refused]:
    verdicts = decision.choice.verdicts
    for verdict in map(Verdict, np.unique(verdicts[verdicts != Verdict.OK]).tolist()):
        rows: Ints = decision.case.rows[verdicts == verdict]
        figures = {row: _figures(decision, verdict, row) for row in rows.tolist()}
        yield _group(decision.case.cluster, verdict.rule, verdict.reason, _remedy(decision, verdict), figures)
