"""Overcommit and the agent, where they are switched on."""

from collections.abc import Iterator

from extender.base.terminal import counted
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.autoscaling.signs import CLUSTER_AUTOSCALER
from extender.features.overcommit.config import OvercommitConfig
from extender.features.overcommit.offers import Offers, batch_columns
from extender.features.qos.feature import is_agent
from extender.features.qos.settings import Settings
from extender.features.slo_config import KOORDINATOR_RUNS, SloConfig
from extender.state import Cluster
from extender.tools.doctor.findings import Finding, Level, Shell, some

_UNLIKE_GROUPS = (
    "Offers differ from node to node, so --balance-similar-node-groups of Cluster Autoscaler finds no groups alike. "
    "Give services a zone spread of their own, or leave such groups out in colocation-config"
)


def check_overcommit(cluster: Cluster) -> Iterator[Finding]:
    nodes, offers = cluster.nodes, cluster[Offers]
    cores, memory = batch_columns(nodes.allocatable)[offers.ours].sum(axis=0)
    bound, _ = batch_columns(nodes.requested)[offers.ours].sum(axis=0)
    offered = f"{cores / 1000:,.1f} cores and {memory / 2**30:,.1f} GiB on {counted(int(offers.ours.sum()), 'node')}"
    Settings(cluster[SloConfig], {})  # reads each key, so that a faulty one is among the broken objects
    waiting = sorted(pod.key for pod in cluster.pending.values() if pod.is_batch and pod.is_unschedulable)
    if waiting and (offers.is_on or offers.ours.any()):
        why = "no node can spare enough" if offers.is_on else "overcommit is off, so delete them"
        yield Finding("overcommit", Level.NOTE, f"Batch pods are Pending ({some(waiting)}): {why}")
    if cluster[SloConfig].has_koordinator:
        yield Finding("overcommit", Level.NOTE, KOORDINATOR_RUNS)
    elif cluster.config[OvercommitConfig].enabled:
        text = f"Batch pods are offered {offered}, and hold {bound / 1000:,.1f} cores"
        yield Finding("overcommit", Level.OK if cores else Level.NOTE, text)
        if any(one.name == CLUSTER_AUTOSCALER for one in cluster[Autoscalers].running):
            yield Finding("overcommit", Level.NOTE, _UNLIKE_GROUPS)
    elif offers.ours.any():
        yield Finding("overcommit", Level.NOTE, f"It is off, and {offered} stay until their last Batch pods end")


def check_agents(cluster: Cluster, shell: Shell) -> Iterator[Finding]:
    agents = sorted((pod for pod in cluster.pods.values() if pod.node and is_agent(pod)), key=lambda pod: pod.node)
    if serving := sum(pod.ready for pod in agents):
        yield Finding("agent", Level.OK, f"It serves {counted(serving, 'node')}")
    if unready := [pod for pod in agents if not pod.ready]:
        text = f"It does not serve {some([pod.node for pod in unready])} in full. Its log says why"
        command = shell.kubectl("logs", unready[0].name, f"--namespace={unready[0].namespace}")
        yield Finding("agent", Level.NOTE, text, command)
    if waiting := [pod for pod in cluster.pending.values() if is_agent(pod) and pod.is_unschedulable]:
        command = shell.kubectl("describe", "pod", waiting[0].name, f"--namespace={waiting[0].namespace}")
        yield Finding("agent", Level.NOTE, f"It does not fit on {counted(len(waiting), 'node')}", command)
