"""Node load from two Prometheus queries."""

from extender.features.load.config import PrometheusConfig
from extender.runtime.pacing import in_slices
from extender.runtime.prometheus import PrometheusError, Series, prometheus_at
from extender.state import UNKNOWN, Nodes, Reading

_DEFAULTS = PrometheusConfig()


def _expanded(query: str, label: str) -> str:
    """kube-prometheus-stack gives node_exporter's series no `node`, so the defaults keep `instance` too."""
    is_default = label == _DEFAULTS.node_label and query in (_DEFAULTS.queries.cpu, _DEFAULTS.queries.memory)
    return query.replace("$node", f"{label}, instance" if is_default else label)


async def _known_as(nodes: Nodes) -> dict[str, str]:
    """The nodes' names, by name and by address. An address that several have stands for none."""
    names, by_address = nodes.existing(), dict[str, str]()
    async for name in in_slices(names):
        for address in nodes.details[nodes.row_of.get(name, UNKNOWN)].addresses:
            by_address[address] = name if by_address.get(address, name) == name else ""
    return by_address | dict(zip(names, names, strict=True))


async def _by_node(found: list[Series], label: str, known: dict[str, str]) -> dict[str, Series]:
    by_node = {}
    async for series in in_slices(found):
        target = series.metric.get(label) or series.metric.get("instance", "")
        if name := known.get(target) or known.get(target.rpartition(":")[0].strip("[]")):  # without its port
            by_node[name] = series
    return by_node


async def read(config: PrometheusConfig, nodes: Nodes) -> list[Reading]:
    async with prometheus_at(config) as prometheus:
        cpu_series = await prometheus.instant(_expanded(config.queries.cpu, config.node_label))
        memory_series = await prometheus.instant(_expanded(config.queries.memory, config.node_label))
    known = await _known_as(nodes)
    cpu, memory = [await _by_node(series, config.node_label, known) for series in (cpu_series, memory_series)]
    readings = []
    async for name in in_slices(cpu.keys() & memory.keys()):
        if row := nodes.row_of.get(name):
            (end, cpu_share), (_, memory_share) = cpu[name].value, memory[name].value
            cores, size = nodes.machine_size[row].tolist()
            readings.append(Reading(name, end - config.span, end, cpu_share * cores, memory_share * size))
    if not readings:
        raise PrometheusError(
            f"no series of both queries has a node's name or address in the label {config.node_label!r} or 'instance'; "
            "set load.prometheus.nodeLabel to the label that has"
        )
    return readings
