"""What a reader must know of a setting: what the files lack, and what the model leaves out."""

from collections import Counter
from collections.abc import Iterator

from extender.base.terminal import counted
from extender.kube.resources import kind_of_policy
from extender.scheduling import fit
from extender.state import Cluster
from extender.tools.simulate.scenario.setting import WORKLOAD_KINDS, Group, Setting

_MOST_NAMES = 3


def notes_on(setting: Setting) -> list[str]:
    cluster = setting.new_cluster()
    return sorted({*_left_out(setting, cluster), *_on_usage(setting), *_on_the_replay(setting)})


def _unmodelled(setting: Setting, cluster: Cluster, group: Group) -> list[str]:
    pod, spec = group.blueprint.pod, group.blueprint.source.spec
    ports = (port for container in spec.containers or () for port in container.ports)
    is_unmoved = setting.is_replay and all(one.bound or one.original in setting.held for one in group.existing)
    modelled = {  # the autoscaler's model knows only the filters in `fit`
        "required pod affinity": not setting.autoscaled,
        "host ports": not setting.autoscaled and (not spec.host_network or all(port.host_port for port in ports)),
        **dict.fromkeys((fit.VOLUME_TOPOLOGY, "resource claims", "scheduling gates"), is_unmoved),
    }
    preferred = spec.affinity.pod_affinity.preferred + spec.affinity.pod_anti_affinity.preferred
    lacks_terms = not all(one.pod_affinity_term.topology_key for one in preferred)
    uses = {
        "preferred pod affinity whose terms the files lack": lacks_terms,
        "priority and preemption": spec.priority or spec.priority_class_name,
        "nodeName in a template": spec.node_name and not group.existing,
    }
    hard = (one for one in fit.not_evaluated(cluster, pod.namespace, spec) if not modelled.get(one))
    return [] if pod.is_daemon else [*hard, *(one for one in uses if uses[one])]


def _left_out(setting: Setting, cluster: Cluster) -> Iterator[str]:
    users: dict[str, list[str]] = {}
    for group in setting.groups:
        for feature in _unmodelled(setting, cluster, group):
            users.setdefault(feature, []).append(group.name)
    for feature, names in users.items():
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        yield f"Not modelled: {feature}, used by {', '.join(names[:_MOST_NAMES])}{more}"
    governing = {cluster.policies.governing(one.blueprint.pod) for one in setting.groups}
    for policy in set(cluster.policies.valid.values()) - governing:
        yield f"{kind_of_policy(policy.key).kind} {policy.key} governs no workload"
    skipped = (count for count in setting.other_kinds.items() if count[0] not in WORKLOAD_KINDS)
    yield from (f"Not modelled: {count} of kind {kind}" for kind, count in skipped)
    yield from (f"{kind} {key}: {error}" for (kind, key), error in cluster.problems.items())


def _on_usage(setting: Setting) -> Iterator[str]:
    snapshot = setting.snapshot
    running = [pod for name in snapshot.on_node for pod in snapshot.running_on(name)]
    if setting.averages_usage:
        yield (
            "The files hold no PodMetrics, so pods share their node's reading in proportion to their requests. That "
            "hides which pods are the busy ones, so every simulated column may show far too few hot nodes. Take a new "
            "snapshot of a cluster that has metrics-server."
        )
    elif snapshot.measured and (unread := sum(pod not in snapshot.measured for pod in running)):
        yield f"No PodMetrics for {counted(unread, 'running pod')}: usage is taken from other replicas, or requests."
    blind = [name for name in snapshot.on_node if name not in snapshot.readings and name not in setting.virtual]
    if blind and setting.is_replay and not setting.is_unmeasured:
        yield (
            f"No reading for {counted(len(blind), 'node')} with pods. Today's figures of use leave such nodes out. The "
            "simulated ones include them, with made-up usage for pods of which nothing is known."
        )


def _on_the_replay(setting: Setting) -> Iterator[str]:
    history, config = setting.history, setting.config
    if setting.pilot:
        yield f"In the extender's columns, stock scheduling places the pods outside {', '.join(setting.pilot)}."
    for reason, count in Counter(setting.staying.values()).items():
        yield f"Left where they are in every column, as {reason}: {counted(count, 'pod')}."
    for reason, count in Counter(setting.held.values()).items():
        yield f"Pending in every column, as {reason}: {counted(count, 'pod')}."
    if setting.autoscalers and not setting.autoscaled:
        names = " and ".join(one.name for one in setting.autoscalers)
        yield f"The cluster has {names}, but a simulation adds nodes only to a scenario's pools with `maxSize`."
    if setting.snapshot.measured and history.arrivals and history.length < config.load.window:
        yield (
            "By their timestamps, the pods all arrived within one load window. The extender therefore placed them "
            "with few readings or none, mostly by their requests."
        )
    unannounced = sum(not supply.is_announced for supply in setting.ip_supplies.values())
    if unannounced and not config.ip.reads("events") and setting.snapshot.without_ip:
        yield (
            f"On {counted(unannounced, 'node')}, only failing pods show how many IPs there are. The extender learns "
            "from those if `ip.sources` in the config includes `events`."
        )
