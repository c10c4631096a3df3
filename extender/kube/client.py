"""Calls the API server. Objects stay raw JSON here; callers decode only what they use."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import aiohttp
import ijson
import msgspec
import orjson
from yarl import URL

from extender.documents import InputError
from extender.kube.credentials import Credentials, load_credentials
from extender.kube.objects import Struct
from extender.kube.resources import Address, Resource
from extender.kube.writer import Writer

log = logging.getLogger(__name__)
T = TypeVar("T")

PAGE_SIZE = 250
CREDENTIALS_LIFETIME = 60
SILENCE_GRACE = 5
_STREAM_BYTES = 1024  # a few items, as a verb waits for one such piece at each turn of the loop
_HEADERS = {
    "User-Agent": "scheduler-extender",
    "Accept": "application/json",
    "Accept-Encoding": "identity",  # inflating a list would take longer than decoding it
}
_CALL_SECONDS = 8
_CALL_TIMEOUT = aiohttp.ClientTimeout(total=_CALL_SECONDS)
_LIST_TIMEOUT = aiohttp.ClientTimeout(connect=8, sock_read=30)
_METHODS = {"get": "GET", "list": "GET", "watch": "GET", "create": "POST", "patch": "PATCH", "update": "PUT"}

WriteVerb = Literal["create", "update", "patch"]  # a patch is a JSON merge patch


class Write(NamedTuple):
    verb: WriteVerb
    address: Address
    body: Mapping[str, Any]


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
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> ApiError:
    return ApiError(0, f"unreadable answer from the API server: {error}")


class Client:
    def __init__(self, session: aiohttp.ClientSession, kubeconfig: Path | None, credentials: Credentials) -> None:
        self._session = session
        self._kubeconfig = kubeconfig
        self._credentials = credentials
        self._loaded_at = time.monotonic()
        self._reloading = asyncio.Lock()
        self._writer = Writer(credentials, _HEADERS)

    async def get(self, address: Address, kind: type[T]) -> T:
        async with self._open("get", address) as response:
            return decode(await response.read(), kind)

    async def send(self, verb: WriteVerb, address: Address, body: Mapping[str, Any]) -> None:
        if self._credentials.request_options.get("proxy"):
            async with self._open(verb, address, body=orjson.dumps(body)) as response:
                await response.read()
            return
        request = _METHODS[verb], address.path, _content_type(verb), orjson.dumps(body)
        try:
            await self._reload_credentials(CREDENTIALS_LIFETIME)
            async with asyncio.timeout(_CALL_SECONDS):
                status, answer = await self._writer.send(*request)
                if status == 401:  # the token may have been rotated
                    await self._reload_credentials(1)
                    status, answer = await self._writer.send(*request)
        except OSError as error:
            raise _no_answer(error, verb, address) from None
        if status >= 300:
            raise _refusal(status, answer, verb, address)

    def close(self) -> None:
        self._writer.close()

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

    async def stream(self, address: Address) -> AsyncIterator[Any]:
        """The items of a list that the server does not page, parsed as they arrive, with pauses for the verbs."""
        async with self._open("list", address, timeout=_LIST_TIMEOUT) as response:
            items = ijson.sendable_list()
            parser = ijson.items_coro(items, "items.item", use_float=True)
            try:
                async for chunk in response.content.iter_chunked(_STREAM_BYTES):
                    parser.send(chunk)
                    for item in items:
                        yield item
                    items.clear()
                    await asyncio.sleep(0)
                parser.close()
            except ijson.JSONError as error:
                raise _unreadable(error) from None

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
        if time.monotonic() - self._loaded_at <= older_than:
            return
        async with self._reloading:
            if time.monotonic() - self._loaded_at > older_than:
                try:
                    self._credentials = await load_credentials(self._kubeconfig)
                    self._writer.close()
                    self._writer = Writer(self._credentials, _HEADERS)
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
        async def request() -> aiohttp.ClientResponse:
            return await self._session.request(
                _METHODS[verb],
                URL(self._credentials.host + address.path, encoded=True).with_query(query),
                data=body,
                headers=self._credentials.headers | {"Content-Type": _content_type(verb)},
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
            raise _no_answer(error, verb, address) from None


def _content_type(verb: str) -> str:
    return "application/merge-patch+json" if verb == "patch" else "application/json"


def _no_answer(error: Exception, verb: str, address: Address) -> ApiError:
    return ApiError(0, f"{verb} {address.resource}: {str(error) or type(error).__name__}")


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
    session = aiohttp.ClientSession(headers=_HEADERS, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=2**18)
    async with session:
        with closing(Client(session, kubeconfig, credentials)) as client:
            yield client
