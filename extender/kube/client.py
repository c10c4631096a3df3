"""Calls the API server. Objects stay raw JSON here; callers decode only what they use."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import aiohttp
import ijson
import msgspec
import orjson
from aiohttp import ClientSession
from yarl import URL

from extender.base.errors import InputError
from extender.kube.credentials import Credentials, from_service_account, is_in_cluster
from extender.kube.nesting import pruned
from extender.kube.objects import Struct
from extender.kube.resources import Address

log = logging.getLogger(__name__)
T = TypeVar("T")

PAGE_SIZE = 250
CREDENTIALS_LIFETIME = 60
SILENCE_GRACE = 5
_RELOAD_PAUSE = 1
_STREAM_BYTES = 1024  # a few items, as a verb waits for one such piece at each turn of the loop
_HEADERS = {
    "User-Agent": "scheduler-extender",
    "Accept": "application/json",
    "Accept-Encoding": "identity",  # inflating a list would take longer than decoding it
}
_CALL_SECONDS = 8
_THROTTLED_LIST_SECONDS = 120  # to start again would only add to the load, but a list's token does not last
_CALL_TIMEOUT = aiohttp.ClientTimeout(total=_CALL_SECONDS)
_LIST_TIMEOUT = aiohttp.ClientTimeout(connect=8, sock_read=30)
_METHODS = {"create": "POST", "patch": "PATCH", "update": "PUT", "delete": "DELETE"}  # any other verb reads

WriteVerb = Literal["create", "update", "patch", "delete"]


class Write(NamedTuple):
    verb: WriteVerb
    address: Address
    body: Mapping[str, Any]


class ApiError(Exception):
    """`status` is the HTTP status, or 0 when no usable answer came."""

    def __init__(self, status: int, message: str, retry_after: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = float(retry_after) if retry_after and retry_after.isdecimal() else 0.0

    @property
    def is_definite(self) -> bool:
        """The server turned the call down, so it had no effect."""
        return 400 <= self.status < 500


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


class ListMetadata(Struct):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(Struct):
    metadata: ListMetadata = msgspec.field(default_factory=ListMetadata)
    items: list[msgspec.Raw] | None = None


class Event(Struct):
    type: str
    object: msgspec.Raw


class ApiStatus(Struct):
    message: str = ""


def decode(raw: bytes | msgspec.Raw, kind: type[T]) -> T:
    try:
        try:
            return msgspec.json.decode(raw, type=kind)
        except RecursionError:
            return msgspec.json.decode(pruned(bytes(raw)), type=kind)
    except ValueError as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> ApiError:
    return ApiError(0, f"unreadable answer from the API server: {error}")


async def load_credentials(kubeconfig: Path | None, context: str | None = None) -> Credentials:
    """From a kubeconfig if a file or a context is given, else the pod's service account, else the usual kubeconfig."""
    if is_in_cluster(kubeconfig, context):
        return from_service_account()
    from extender.kube.kubeconfig import from_kubeconfig  # its library would add a fifth to a pod's start

    return await from_kubeconfig(kubeconfig, context)


class Client:
    """Writes have their own connections. A burst leaves many, and if their host dies each would cost a read 8 s."""

    def __init__(self, reads: ClientSession, writes: ClientSession, kubeconfig: Path | None, credentials: Credentials):
        self._reads, self._writes = reads, writes
        self._kubeconfig = kubeconfig
        self._credentials = credentials
        self._loaded_at = time.monotonic()
        self._reloading: asyncio.Task[None] | None = None
        self._reload_error = ""

    @property
    def cluster_name(self) -> str:
        return self._credentials.context or self._credentials.host

    async def get(self, address: Address, kind: type[T]) -> T:
        return decode(await _patiently(partial(self._call, "get", address), _CALL_SECONDS), kind)

    async def send(
        self,
        verb: WriteVerb,
        address: Address,
        body: Mapping[str, Any],
        *,
        patience: float = _CALL_SECONDS,
        timeout: float = _CALL_SECONDS,
    ) -> bytes:
        """Returns the answer. `patience` is for being throttled, and `timeout` for each try.

        A binding that gets no answer is never sent again: aiohttp repeats no POST or PATCH.
        """
        options = {"body": orjson.dumps(body), "timeout": aiohttp.ClientTimeout(total=timeout)}
        return await _patiently(partial(self._call, verb, address, **options), patience)

    async def _call(self, verb: str, address: Address, **options: Any) -> bytes:
        async with self._open(verb, address, **options) as response:
            return await response.read()

    def close(self) -> None:
        if self._reloading:
            self._reloading.cancel()

    async def pages(self, address: Address, **query: str) -> AsyncIterator[Page]:
        query = {"limit": str(PAGE_SIZE)} | query
        while True:
            read_page = partial(self._call, "list", address.asking(**query), timeout=_LIST_TIMEOUT)
            page = decode(await _patiently(read_page, _THROTTLED_LIST_SECONDS), Page)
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

    async def watch(self, address: Address, version: str, seconds: int) -> AsyncGenerator[list[bytes], None]:
        """Batches of event lines. The server should end the stream in time, so longer silence is a fault."""
        address = address.asking(watch="true", resourceVersion=version, allowWatchBookmarks="true")
        timeout = aiohttp.ClientTimeout(connect=8, sock_read=seconds + SILENCE_GRACE)
        async with self._open("watch", address.asking(timeoutSeconds=str(seconds)), timeout=timeout) as response:
            unfinished = b""
            async for chunk in response.content.iter_any():  # an object can exceed aiohttp's line limit
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                yield [line for line in lines if line]

    async def _renew_credentials(self, *, were_rejected: bool = False) -> None:
        """Files are read again each minute. A plugin is run again only once its answer expires or is rejected."""
        age, expires = time.monotonic() - self._loaded_at, self._credentials.expires
        has_expired = expires is not None and time.time() > expires
        is_due = were_rejected or has_expired or (expires is None and age > CREDENTIALS_LIFETIME)
        if is_due and age > _RELOAD_PAUSE:
            self._reloading = self._reloading or asyncio.create_task(self._reload())
            await asyncio.shield(self._reloading)  # a caller's time-out must not cut a login short
        if has_expired and self._reload_error:
            raise ApiError(401, self._reload_error)

    async def _reload(self) -> None:
        try:
            # From the same context, or `kubectl config use-context` would turn us to another cluster.
            self._credentials = await load_credentials(self._kubeconfig, self._credentials.context)
            self._reload_error = ""
        except InputError as error:
            if str(error) != self._reload_error:
                log.warning("%s; keeping the previous credentials while they last", error)
            self._reload_error = str(error)
        finally:
            self._loaded_at, self._reloading = time.monotonic(), None

    @asynccontextmanager
    async def _open(
        self, verb: str, address: Address, body: bytes | None = None, timeout: aiohttp.ClientTimeout = _CALL_TIMEOUT
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        async def request(*, is_second: bool = False) -> aiohttp.ClientResponse:
            async with asyncio.timeout(timeout.total if body else None):  # a write must not be sent long after
                await self._renew_credentials(were_rejected=is_second)
            return await (self._writes if body else self._reads).request(
                _METHODS.get(verb, "GET"),
                URL(self._credentials.host + address.path, encoded=True).with_query(address.query),
                data=body,
                headers=self._credentials.headers | {"Content-Type": _content_type(verb, address)},
                timeout=timeout,
                allow_redirects=False,
                **self._credentials.request_options,
            )

        try:
            response = await request()
            if response.status == 401:  # the token may have been rotated
                response.release()
                response = await request(is_second=True)
            async with response:
                if response.status >= 300:
                    retry_after = response.headers.get("Retry-After")
                    raise _refusal(response.status, await response.read(), retry_after, verb, address)
                yield response
        except aiohttp.ClientConnectorError as error:
            cause = f"cannot reach {self._credentials.host}: {error.os_error}"
            raise ApiError(0, f"{verb} {address.resource}: {cause}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ApiError(0, f"{verb} {address.resource}: {str(error) or type(error).__name__}") from None


def _content_type(verb: str, address: Address) -> str:
    """A patch is a JSON merge patch. In the status of a pod or a node, it merges conditions by their type."""
    if verb != "patch":
        return "application/json"
    is_strategic = address.subresource == "status" and not address.resource.group
    return "application/strategic-merge-patch+json" if is_strategic else "application/merge-patch+json"


def _refusal(status: int, body: bytes, retry_after: str | None, verb: str, address: Address) -> ApiError:
    message = f"{verb} {address.resource}: HTTP {status}"
    if status == 403:
        message += f", check the permission to {address.permission(verb)}"
    with suppress(ApiError):
        message += f": {decode(body, ApiStatus).message}"
    return ApiError(status, message, retry_after)


async def _patiently(call: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Repeats a throttled call when the server says, for so many seconds at most."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return await call()
        except ApiError as error:
            if not (error.status == 429 and 0 < error.retry_after < deadline - time.monotonic()):
                raise
            await asyncio.sleep(error.retry_after)


def _session() -> ClientSession:
    connector = aiohttp.TCPConnector(limit=0)  # or slow calls could keep the others waiting
    return ClientSession(connector=connector, headers=_HEADERS, cookie_jar=aiohttp.DummyCookieJar(), read_bufsize=2**18)


@asynccontextmanager
async def connect(kubeconfig: Path | None, context: str | None = None) -> AsyncIterator[Client]:
    credentials = await load_credentials(kubeconfig, context)
    async with _session() as reads, _session() as writes:
        with closing(Client(reads, writes, kubeconfig, credentials)) as client:
            yield client
