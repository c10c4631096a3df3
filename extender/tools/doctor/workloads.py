"""Whether pods use us, whether their policies can work, and which pods we keep Pending."""

from collections import Counter
from collections.abc import Container, Iterator
from difflib import get_close_matches
from itertools import islice

import msgspec

from extender.base.terminal import counted
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.config import AutoscalingConfig
from extender.kube.resources import CLUSTER_POLICIES, POLICIES, kind_of_policy
from extender.scheduling import Outcome, SchedulingContext, evaluate, fit, is_rejected_by_us, unit_nodes
from extender.state import STAND_IN, Cluster, Pod, Policy
from extender.tools.doctor.findings import Finding, Level, Shell, some
from extender.tools.explain.rejections import by_extender

_OPT_IN = "scheduler-extender/enabled"
_POLICY_KINDS = POLICIES.kind, CLUSTER_POLICIES.kind
_SHOWN = 20  # findings of one kind


def _bounded(check: str, findings: Iterator[Finding]) -> Iterator[Finding]:
    """The problems come first."""
    ordered = iter(sorted(findings, key=lambda one: one.level is not Level.PROBLEM))
    yield from islice(ordered, _SHOWN)
    if rest := list(ordered):
        yield Finding(check, rest[0].level, f"And {len(rest):,} more")


def _ordinary_pods(cluster: Cluster) -> Iterator[Pod]:
    return (pod for pod in cluster.pods.values() if STAND_IN not in pod.labels and not pod.terminating)


def _opt_in(shell: Shell, namespace: str) -> str:
    return shell.kubectl("label", f"namespace/{namespace}", f"{_OPT_IN}=true", "--overwrite")


def check_use(cluster: Cluster, name: str, ours: Container[str], shell: Shell, *, has_webhook: bool) -> Finding:
    if count := sum(pod.scheduler in ours for pod in _ordinary_pods(cluster)):
        return Finding("pods", Level.OK, f"The scheduler {name} has {counted(count, 'pod')}")
    text = f"No pod names the scheduler {name}"
    if not has_webhook:
        return Finding("pods", Level.PROBLEM, f"{text}; set it as a workload's schedulerName")
    if labelled := sorted(key for key, labels in cluster.namespaces.items() if labels.get(_OPT_IN) == "true"):
        return Finding("pods", Level.NOTE, f"{text} yet. New pods in {some(labelled)} will")
    text += " yet; set it as a workload's schedulerName, or label a namespace for its new pods"
    namespace = min((one.namespace for one in cluster.policies.sources.values() if one.namespace), default="NAME")
    return Finding("pods", Level.NOTE, text, _opt_in(shell, namespace))


def check_typos(cluster: Cluster, name: str, ours: Container[str], shell: Shell) -> Iterator[Finding]:
    for namespace, labels in sorted(cluster.namespaces.items()):
        if (value := labels.get(_OPT_IN, "false")) not in ("true", "false"):
            text = f"The namespace {namespace} has {_OPT_IN}={value}, and only true counts"
            yield Finding("pods", Level.PROBLEM, text, _opt_in(shell, namespace))
    untried = {pod.scheduler: pod for pod in _ordinary_pods(cluster) if not (pod.node or pod.unscheduled_reason)}
    for other in untried.keys() & {pod.scheduler for pod in _ordinary_pods(cluster) if pod.node}:
        del untried[other]
    for other, pod in sorted(untried.items())[:_SHOWN]:
        if other not in ours and get_close_matches(other, [name], cutoff=0.8):
            text = f"{pod.key} waits for the scheduler {other}; did you mean {name}?"
            yield Finding("pods", Level.PROBLEM, text, shell.explain(pod.key))


def _edit(shell: Shell, key: str) -> str:
    namespace, _, name = key.rpartition("/")
    return shell.kubectl("edit", f"{kind_of_policy(key)}/{name}", *[f"--namespace={namespace}"] * bool(namespace))


def _empty_units(cluster: Cluster, policy: Policy, shell: Shell) -> Iterator[Finding]:
    for number, unit in enumerate(policy.spec.units, 1):
        if not (unit_nodes(cluster.nodes, unit) & cluster.nodes.present).any():
            is_lost = cluster[Autoscalers].are_ruled_out
            text = f"Unit {number} ({unit}) of {policy.key} matches no node" + (
                ", and no autoscaler runs" if is_lost else "; check its selector, unless its pool is scaled to zero"
            )
            yield Finding("policies", Level.PROBLEM if is_lost else Level.NOTE, text, _edit(shell, policy.key))


def _strays(cluster: Cluster, name: str, ours: Container[str], shell: Shell) -> Iterator[Finding]:
    strays = Counter(
        (policy.key, pod.workload or (pod.namespace, "Pod", pod.name), pod.scheduler)
        for pod in _ordinary_pods(cluster)
        if pod.scheduler not in ours and (policy := cluster.policies.governing(pod)) and policy.namespace
    )
    patch = msgspec.json.encode({"spec": {"template": {"spec": {"schedulerName": name}}}}).decode()
    for (key, (namespace, kind, owner), scheduler), count in sorted(strays.items()):
        pods = f"{counted(count, 'pod')} of the {kind} {owner}"
        text = f"{key} selects {pods}, whose scheduler is {scheduler}, not {name}"
        if kind in ("Deployment", "StatefulSet"):
            command = shell.kubectl("patch", f"{kind.lower()}/{owner}", f"--namespace={namespace}", f"--patch={patch}")
            yield Finding("policies", Level.PROBLEM, f"{text}. This restarts them with ours", command)
        else:
            yield Finding("policies", Level.PROBLEM, f"{text}. Make them again, with that schedulerName")


def _out_of_reach(cluster: Cluster, ours: Container[str], shell: Shell) -> Iterator[Finding]:
    """No fault, as a policy for the whole cluster may well come before its namespaces do."""
    theirs = (pod for pod in _ordinary_pods(cluster) if pod.scheduler not in ours)
    governed = ((cluster.policies.governing(pod), pod.namespace) for pod in theirs)
    counts = Counter((policy.title, namespace) for policy, namespace in governed if policy and not policy.namespace)
    for (title, namespace), count in sorted(counts.items()):
        text = f"{title} selects {counted(count, 'pod')} in {namespace} that another scheduler has placed"
        is_labelled = cluster.namespaces.get(namespace, {}).get(_OPT_IN) == "true"
        restart = shell.kubectl("rollout", "restart", "deployment", f"--namespace={namespace}")
        yield Finding("policies", Level.NOTE, text, restart if is_labelled else _opt_in(shell, namespace))


def check_policies(cluster: Cluster, name: str | None, ours: Container[str], shell: Shell) -> Iterator[Finding]:
    """`name` is None while no scheduler of ours runs, so that no pod should name one."""
    if POLICIES in cluster.unread:
        yield Finding("policies", Level.UNCHECKED, "The policies cannot be read")
        return
    policies = cluster.policies
    errors = ((key, cluster.problems.get((kind_of_policy(key).kind, key))) for key in sorted(policies.sources))
    invalid = (Finding("policies", Level.PROBLEM, f"{key}: {why}", _edit(shell, key)) for key, why in errors if why)
    empty = (one for key in sorted(policies.valid) for one in _empty_units(cluster, policies.valid[key], shell))
    kinds = [
        invalid,
        empty,
        *([_strays(cluster, name, ours, shell), _out_of_reach(cluster, ours, shell)] if name else ()),
    ]
    found = [one for kind in kinds for one in _bounded("policies", kind)]
    yield from found or [Finding("policies", Level.OK, f"{len(policies.valid):,} in force")]


def _kept_pending(cluster: Cluster, pods: list[Pod], shell: Shell, now: float) -> Iterator[Finding]:
    """The oldest speaks for its replicas. The service may know more than one look shows, so its last word counts."""
    pod = min(pods, key=lambda pod: (pod.created, pod.name))
    said = pod.pending.unschedulable_message if pod.pending else ""
    evaluation = evaluate(SchedulingContext(cluster, pod, fit.feasible_rows(cluster, pod), now))
    reasons = [f"{one.count} {one.reason}" for one in by_extender(evaluation)] if evaluation.is_rejected else []
    if not reasons and not is_rejected_by_us(pod):
        return
    is_awaiting = evaluation.choice.last is Outcome.WAITING or cluster[Autoscalers].are_steered
    is_early = is_awaiting and now < pod.created + cluster.config[AutoscalingConfig].growth_timeout
    who = pod.key + (f" and {counted(len(pods) - 1, 'other replica')}" if pods[1:] else "")
    text = f"We keep {who} Pending{', as intended so far' * is_early}: {'; '.join(reasons) or said}"
    yield Finding("pending", Level.NOTE if is_early else Level.PROBLEM, text, shell.explain(pod.key))


def check_pending(cluster: Cluster, ours: Container[str], shell: Shell, now: float) -> Iterator[Finding]:
    groups: dict[object, list[Pod]] = {}
    for pod in sorted(_ordinary_pods(cluster), key=lambda pod: pod.key):
        if pod.scheduler in ours and (pod.is_unschedulable or pod.is_hidden) and not pod.nominated_node:
            groups.setdefault((pod.workload or pod.key, pod.revision), []).append(pod)
    kept = (one for pods in groups.values() for one in _kept_pending(cluster, pods, shell, now))
    yield from list(_bounded("pending", kept)) or [Finding("pending", Level.OK, "We keep no pod Pending")]


def check_objects(cluster: Cluster) -> Iterator[Finding]:
    others = ((kind, key, why) for (kind, key), why in cluster.problems.items() if kind not in _POLICY_KINDS)
    return _bounded("objects", (Finding("objects", Level.PROBLEM, f"{kind} {key}: {why}") for kind, key, why in others))
