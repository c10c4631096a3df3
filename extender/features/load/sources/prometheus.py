"""Node load from two Prometheus queries."""

import asyncio
import ssl
from pathlib import Path

import aiohttp
import msgspec

from extender.base.documents import read_bytes
from extender.features.load.config import PrometheusConfig
from extender.runtime.pacing import in_slices
from extender.state import UNKNOWN, Nodes, Reading

_DEFAULTS = PrometheusConfig()


class PrometheusError(Exception):
    pass


class _Series(msgspec.Struct):
    metric: dict[str, str]
    value: tuple[float, float]


class _Data(msgspec.Struct):
    result: list[_Series]


class _Answer(msgspec.Struct):
    data: _Data | None = None
    error: str = ""


def _expanded(query: str, label: str) -> str:
    """kube-prometheus-stack gives node_exporter's series no `node`, so the defaults keep `instance` too."""
    is_default = label == _DEFAULTS.node_label and query in (_DEFAULTS.queries.cpu, _DEFAULTS.queries.memory)
    return query.replace("$node", f"{label}, instance" if is_default else label)


async def _query(session: aiohttp.ClientSession, config: PrometheusConfig, query: str) -> list[_Series]:
    url = f"{str(config.url).rstrip('/')}/api/v1/query"
    form = {"query": _expanded(query, config.node_label)}
    async with session.post(url, data=form, allow_redirects=False) as response:
        if response.content_type != "application/json":
            raise PrometheusError(f"Prometheus answered HTTP {response.status}")
        answer = msgspec.json.decode(await response.read(), type=_Answer, strict=False)
    if answer.data is None:
        raise PrometheusError(f"Prometheus answered HTTP {response.status}: {answer.error}")
    return answer.data.result


async def _known_as(nodes: Nodes) -> dict[str, str]:
    """The nodes' names, by name and by address. An address that several have stands for none."""
    names, by_address = nodes.existing(), dict[str, str]()
    async for name in in_slices(names):
        for address in nodes.details[nodes.row_of.get(name, UNKNOWN)].addresses:
            by_address[address] = name if by_address.get(address, name) == name else ""
    return by_address | dict(zip(names, names, strict=True))


async def _by_node(found: list[_Series], label: str, known: dict[str, str]) -> dict[str, _Series]:
    by_node = {}
    async for series in in_slices(found):
        target = series.metric.get(label) or series.metric.get("instance", "")
        if name := known.get(target) or known.get(target.rpartition(":")[0].strip("[]")):  # without its port
            by_node[name] = series
    return by_node


async def read(config: PrometheusConfig, nodes: Nodes) -> list[Reading]:
    try:
        # Read on every poll, so that a rotated token or authority is picked up.
        token = config.bearer_token_file and read_bytes(Path(config.bearer_token_file)).decode("utf-8-sig").strip()
        tls = await asyncio.to_thread(ssl.create_default_context, cafile=config.ca_file)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # from Python 3.13, it would refuse an older cluster's authority
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(total=15),
        ) as session:
            cpu_series = await _query(session, config, config.queries.cpu)
            memory_series = await _query(session, config, config.queries.memory)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise PrometheusError(f"Prometheus: {str(error) or type(error).__name__}") from None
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
