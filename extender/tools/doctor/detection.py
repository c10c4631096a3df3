"""What the service would detect in the cluster, and why."""

from collections.abc import Iterator

from extender.base.terminal import counted
from extender.features.autoscaling.autoscalers import Autoscalers
from extender.features.ips.config import IpConfig
from extender.features.ips.limits import IpLimits
from extender.features.load.config import LoadConfig
from extender.state import Cluster
from extender.tools.doctor.findings import Finding, Level, Shell, some
from extender.tools.doctor.installations import Installation

_METRICS_SERVER = "https://github.com/kubernetes-sigs/metrics-server/releases/latest/download/components.yaml"
_GROUPS_SHOWN = 20
_IF_MISSED = "If yours is missed, set autoscaling.enabled to true"


def check_ips(cluster: Cluster) -> Iterator[Finding]:
    limits, groups = cluster[IpLimits].in_force(), dict[tuple[str, str, bool], list[str]]()
    for name in sorted(cluster.nodes.existing()):
        found = cluster[IpLimits].detected(name)
        groups.setdefault((found.source, found.evidence, found.is_clear), []).append(name)
    largest = sorted(groups.items(), key=lambda group: -len(group[1]))
    for (source, evidence, is_clear), names in largest[:_GROUPS_SHOWN]:
        sizes = [limits[name][1].pods for name in names if name in limits and not limits[name][1].is_shortage]
        span = " to ".join(map(str, sorted({min(sizes), max(sizes)}))) if sizes else ""
        limit = f"{len(sizes):,} with a limit of {span} IPs" if sizes else "None has a limit now"
        text = f"{source} on {counted(len(names), 'node')} ({some(names)}): {evidence.rstrip('.')}. {limit}"
        yield Finding("ips", Level.OK if is_clear else Level.NOTE, text)
    if not cluster.config[IpConfig].is_auto:
        yield Finding("ips", Level.NOTE, "ip.sources is set, so no node's CNI is detected. Remove it for that")
    if rest := sum(len(names) for _, names in largest[_GROUPS_SHOWN:]):
        yield Finding("ips", Level.NOTE, f"Not shown: {counted(rest, 'node')} in smaller groups")


def check_stuck_pods(cluster: Cluster, shell: Shell) -> Iterator[Finding]:
    if stuck := cluster[IpLimits].events.stuck():
        nodes = sorted({pod.node for pod in stuck})
        text = (
            f"{counted(len(stuck), 'pod')} cannot get an IP on {some(nodes)}. The default scheduler places our own "
            "replicas, and may send them there too, so cordon such nodes while you install or upgrade"
        )
        yield Finding("ips", Level.NOTE, text, shell.kubectl("cordon", *nodes))


def check_autoscalers(cluster: Cluster) -> Iterator[Finding]:
    autoscalers = cluster[Autoscalers]
    if not autoscalers.are_detected:
        said = "true, so one is steered" if autoscalers.are_steered else "false, so none hears of the pods we refuse"
        level = Level.OK if autoscalers.are_steered else Level.NOTE
        yield Finding("autoscaler", level, f"autoscaling.enabled is {said}")
    elif autoscalers.are_ruled_out:
        text = f"None shows a sign of running, so no pod waits for a new node. {_IF_MISSED}"
        yield Finding("autoscaler", Level.OK, text)
    elif not autoscalers.running:
        yield Finding("autoscaler", Level.UNCHECKED, "None is seen, but not all of their signs could be read")
    for name, evidence in autoscalers.running:
        yield Finding("autoscaler", Level.OK, f"{name} runs, and is steered: {evidence}")


def _no_load(cluster: Cluster, shell: Shell) -> Finding:
    lacking = cluster.usage.lacking
    why = "; ".join(f"{name}: {'not installed' if one.status == 404 else one.why}" for name, one in lacking.items())
    first = next(iter(lacking.values()), None)
    if first and first.status in (401, 403):
        return Finding("load", Level.UNCHECKED, f"No reading could be fetched ({why})")
    command = None
    if (served := lacking.get("metrics-server")) and served.status == 404:
        command = shell.kubectl("apply", f"--filename={_METRICS_SERVER}")
    elif served:
        command = shell.kubectl("describe", "apiservice/v1beta1.metrics.k8s.io")
    text = "No node has a reading, so nodes are ranked by their requests" + (why and f" ({why})")
    return Finding("load", Level.PROBLEM, text, command)


def check_load(
    cluster: Cluster, installed: Installation | None, shell: Shell, now: float, *, hides_prometheus: bool
) -> Iterator[Finding]:
    """With `hides_prometheus`, the service has a Prometheus that we may not ask from here."""
    config, usage, nodes = cluster.config[LoadConfig], cluster.usage, cluster.nodes
    is_fresh = usage.fresh(now)
    read = nodes.named(is_fresh & nodes.present)
    unread = sorted(nodes.named(~is_fresh & nodes.present & ~nodes.virtual))
    if config.source == "none":
        yield Finding("load", Level.OK, "load.source is none, so nodes are ranked by their requests")
    elif hides_prometheus:
        text = "The installed config names a Prometheus, which is asked only in our pod, or with --config"
        yield Finding("load", Level.UNCHECKED, text)
    elif not read:
        yield _no_load(cluster, shell)
    else:
        why = "the first source with readings" if config.source == "auto" else "named in load.source"
        source = f"{usage.source}, {why}" if usage.source else "The files"
        yield Finding("load", Level.OK, f"{source}: {counted(len(read), 'node')} with a reading")
        if unread:
            yield Finding("load", Level.NOTE, f"No reading of {counted(len(unread), 'node')}: {some(unread)}")
        if config.source == "auto" and config.prometheus.url and usage.source == "metrics-server":
            command = installed.upgrade(shell, "config.load.source=prometheus") if installed else None
            yield Finding("load", Level.NOTE, "Prometheus is asked only while metrics-server has no readings", command)
