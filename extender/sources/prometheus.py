"""Node load from two Prometheus queries."""

import asyncio
import ssl
from pathlib import Path

import aiohttp
import msgspec

from extender.cluster.nodes import Nodes
from extender.config import PrometheusConfig
from extender.pacing import in_slices
from extender.sources.readings import Reading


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


async def _query(session: aiohttp.ClientSession, config: PrometheusConfig, query: str) -> dict[str, _Series]:
    url = f"{str(config.url).rstrip('/')}/api/v1/query"
    form = {"query": query.replace("$node", config.node_label)}
    async with session.post(url, data=form, allow_redirects=False) as response:
        if response.content_type != "application/json":
            raise PrometheusError(f"Prometheus answered HTTP {response.status}")
        answer = msgspec.json.decode(await response.read(), type=_Answer, strict=False)
    if answer.data is None:
        raise PrometheusError(f"Prometheus answered HTTP {response.status}: {answer.error}")
    return {series.metric.get(config.node_label, ""): series for series in answer.data.result}


async def read(config: PrometheusConfig, nodes: Nodes) -> list[Reading]:
    try:
        # Read on every poll, so that a rotated token or authority is picked up.
        token = config.bearer_token_file and Path(config.bearer_token_file).read_text("utf-8-sig").strip()
        tls = await asyncio.to_thread(ssl.create_default_context, cafile=config.ca_file)
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(total=15),
        ) as session:
            cpu = await _query(session, config, config.queries.cpu)
            memory = await _query(session, config, config.queries.memory)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise PrometheusError(f"Prometheus: {str(error) or type(error).__name__}") from None
    readings = []
    async for name in in_slices(cpu.keys() & memory.keys()):
        if row := nodes.row_of.get(name):
            (end, cpu_share), (_, memory_share) = cpu[name].value, memory[name].value
            cores, size = nodes.machine_size[row].tolist()
            readings.append(Reading(name, end - config.span, end, cpu_share * cores, memory_share * size))
    if not readings:
        raise PrometheusError(f"no series of both queries has a node's name in the label {config.node_label!r}")
    return readings
