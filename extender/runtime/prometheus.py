"""Asks a Prometheus, or anything that serves its query API."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import msgspec

from extender.base.documents import read_bytes
from extender.base.prometheus_access import PrometheusAccess
from extender.runtime.pacing import in_slices


class PrometheusError(Exception):
    pass


class Series(msgspec.Struct, gc=False):
    """A point is a time and a number."""

    metric: dict[str, str]
    value: tuple[float, float] = (0, 0)  # of an instant query
    values: list[tuple[float, float]] = []  # of one over a range


class _Data(msgspec.Struct):
    result: list[msgspec.Raw]


class _Answer(msgspec.Struct):
    data: _Data | None = None
    error: str = ""


class Prometheus:
    def __init__(self, session: aiohttp.ClientSession, url: str) -> None:
        self._session = session
        self._url = url.rstrip("/")

    async def instant(self, query: str) -> list[Series]:
        return await self._ask("query", query=query)

    async def over(self, start: float, end: float, step: float, query: str) -> list[Series]:
        return await self._ask("query_range", query=query, start=f"{start:.0f}", end=f"{end:.0f}", step=f"{step:.0f}")

    async def _ask(self, route: str, **form: str) -> list[Series]:
        async with self._session.post(f"{self._url}/api/v1/{route}", data=form, allow_redirects=False) as response:
            if response.content_type != "application/json":
                raise PrometheusError(f"Prometheus answered HTTP {response.status}")
            answer = msgspec.json.decode(await response.read(), type=_Answer)
        if answer.data is None:
            raise PrometheusError(f"Prometheus answered HTTP {response.status}: {answer.error}")
        return [msgspec.json.decode(raw, type=Series, strict=False) async for raw in in_slices(answer.data.result)]


@asynccontextmanager
async def prometheus_at(access: PrometheusAccess) -> AsyncIterator[Prometheus]:
    """Raises PrometheusError. The files are read each time, so that a rotated token or authority is picked up."""
    try:
        token = access.bearer_token_file and read_bytes(Path(access.bearer_token_file)).decode("utf-8-sig").strip()
        tls = await asyncio.to_thread(ssl.create_default_context, cafile=access.ca_file)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # from Python 3.13, it would refuse an older cluster's authority
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(total=15),
        ) as session:
            yield Prometheus(session, str(access.url))
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise PrometheusError(f"Prometheus: {str(error) or type(error).__name__}") from None
