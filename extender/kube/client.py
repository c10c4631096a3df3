"""Calls the API server. Objects stay raw JSON here; callers decode only what they use."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec
import orjson
from yarl import URL

from extender.documents import InputError
from extender.kube.credentials import Credentials, load_credentials
from extender.kube.objects import Struct
from extender.kube.resources import Address, Resource

log = logging.getLogger(__name__)
T = TypeVar("T")

PAGE_SIZE = 250
CREDENTIALS_LIFETIME = 60
SILENCE_GRACE = 5
_CALL_TIMEOUT = aiohttp.ClientTimeout(total=8)
_LIST_TIMEOUT = aiohttp.ClientTimeout(connect=8, sock_read=30)
_METHODS = {"create": "POST", "patch": "PATCH", "update": "PUT"}


class ApiError(Exception):
    """`status` is the HTTP status, or 0 when no usable answer came."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_definite(self) -> bool:
        """The server turned the call down, so it had no effect."""
        return 400 <= self.status < 500


class ListMetadata(Struct):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(Struct):
    metadata: ListMetadata = msgspec.field(default_factory=ListMetadata)
    items: list[msgspec.Raw] | None = None


class Event(Struct):
    type: str
    object: msgspec.Raw


class Status(Struct):
    message: str = ""


def decode(raw: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(raw, type=kind)
    except msgspec.DecodeError as error:
        raise ApiError(0, f"unreadable answer from the API server: {error}") from None


class Client:
    def __init__(self, session: aiohttp.ClientSession, kubeconfig: Path | None, credentials: Credentials) -> None:
        self._session = session
        self._kubeconfig = kubeconfig
        self._credentials = credentials
        self._loaded_at = time.monotonic()
        self._reloading = asyncio.Lock()

    async def get(self, address: Address, kind: type[T]) -> T:
        async with self._open("get", address) as response:
            return decode(await response.read(), kind)

    async def send(self, verb: str, address: Address, body: Mapping[str, Any]) -> None:
        """`create`, `update`, or `patch` with a JSON merge patch."""
        async with self._open(verb, address, body=orjson.dumps(body)) as response:
            await response.read()

    async def pages(self, address: Address, **query: str) -> AsyncIterator[Page]:
        query["limit"] = str(PAGE_SIZE)
        while True:
            async with self._open("list", address, query=query, timeout=_LIST_TIMEOUT) as response:
                page = decode(await response.read(), Page)
            yield page
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page

    async def items(self, address: Address, **query: str) -> list[msgspec.Raw]:
        return [item async for page in self.pages(address, **query) for item in page.items or ()]

    async def watch(self, resource: Resource, version: str, seconds: int) -> AsyncGenerator[list[bytes], None]:
        """Batches of event lines. The server should end the stream in time, so longer silence is a fault."""
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        timeout = aiohttp.ClientTimeout(connect=8, sock_read=seconds + SILENCE_GRACE)
        async with self._open("watch", resource.at(), query=query, timeout=timeout) as response:
            unfinished = b""
            async for chunk in response.content.iter_any():  # an object can exceed aiohttp's line limit
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield [line for line in lines if line]

    async def _reload_credentials(self, older_than: float) -> None:
        async with self._reloading:
            if time.monotonic() - self._loaded_at > older_than:
                try:
                    self._credentials = await load_credentials(self._kubeconfig)
                except InputError as error:
                    log.warning("%s; keeping the previous credentials", error)
                self._loaded_at = time.monotonic()

    @asynccontextmanager
    async def _open(
        self,
        verb: str,
        address: Address,
        *,
        query: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: aiohttp.ClientTimeout = _CALL_TIMEOUT,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        content_type = "application/merge-patch+json" if verb == "patch" else "application/json"

        async def request() -> aiohttp.ClientResponse:
            return await self._session.request(
                _METHODS.get(verb, "GET"),
                URL(self._credentials.host + address.path, encoded=True).with_query(query),
                data=body,
                headers=self._credentials.headers | {"Content-Type": content_type},
                timeout=timeout,
                allow_redirects=False,
                **self._credentials.request_options,
            )

        try:
            await self._reload_credentials(CREDENTIALS_LIFETIME)
            response = await request()
            if response.status == 401:  # the token may have been rotated
                response.release()
                await self._reload_credentials(1)
                response = await request()
            async with response:
                if response.status >= 300:
                    raise _refusal(response.status, await response.read(), verb, address)
                yield response
        except aiohttp.ClientConnectorError as error:
            raise ApiError(
                0, f"{verb} {address.resource}: cannot reach {self._credentials.host}: {error.os_error}"
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(0, f"{verb} {address.resource}: {str(error) or type(error).__name__}") from None


def _refusal(status: int, body: bytes, verb: str, address: Address) -> ApiError:
    message = f"{verb} {address.resource}: HTTP {status}"
    if status == 403:
        message += f", check the permission to {address.permission(verb)}"
    with suppress(ApiError):
        message += f": {decode(body, Status).message}"
    return ApiError(status, message)


@asynccontextmanager
async def connect(kubeconfig: Path | None) -> AsyncIterator[Client]:
    credentials = await load_credentials(kubeconfig)
    headers = {
        "User-Agent": "scheduler-extender",
        "Accept": "application/json",
        "Accept-Encoding": "identity",  # inflating a list would take longer than decoding it
    }
    async with aiohttp.ClientSession(
        headers=headers, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=2**18
    ) as session:
        yield Client(session, kubeconfig, credentials)
