"""HTTP/1.1 for the verbs, directly on llhttp: a framework's work for each request would cost as much as the verb."""

import asyncio
import io
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from http import HTTPStatus
from typing import NamedTuple, cast

import httptools
import orjson

from extender.server.names import PADDING
from extender.server.wire import MAX_BODY_BYTES

log = logging.getLogger(__name__)

_MAX_FRAMING_BYTES = 2**16  # all but the body: headers, trailers, and the sizes and extensions of chunks
_LINGER_SECONDS = 2  # for a caller that is still sending to read our refusal
_HEADS = {
    status.value: b"HTTP/1.1 %d %b\r\nContent-Type: application/json\r\n" % (status, status.phrase.encode())
    for status in HTTPStatus
}


class Response(NamedTuple):
    status: int
    body: bytes


Handler = Callable[[bytes | None], Awaitable[Response]]  # takes the padded body, or None if that is too large


def error(status: int, message: str) -> Response:
    return Response(status, orjson.dumps({"Error": message}))


class _Request(NamedTuple):
    method: bytes
    path: bytes
    body: bytes | None
    is_last: bool


class Connection(asyncio.Protocol):
    """Answers one caller's POST requests, in order. The `on_` methods are the parser's callbacks."""

    def __init__(self, routes: Mapping[bytes, Handler], everyone: set["Connection"]) -> None:
        self._routes = routes
        self._everyone = everyone
        self._parser = httptools.HttpRequestParser(self)
        self._requests: deque[_Request] = deque()
        self._url, self._body = b"", io.BytesIO()  # which gives up its bytes without a copy
        self._framing = 0
        self._is_ending = self._expects_leave = False
        self._answering: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._everyone.add(self)

    def connection_lost(self, _: Exception | None) -> None:
        self._everyone.discard(self)

    def end(self) -> asyncio.Task[None] | None:
        """Take no more requests, and close. Returns the task that is still answering, if any."""
        self._is_ending = True
        if self._answering:
            self._answering.add_done_callback(lambda _: self._transport.close())
        else:
            self._transport.close()
        return self._answering

    def data_received(self, data: bytes) -> None:
        if self._is_ending:
            return
        self._framing += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._accept(_Request(b"", b"", None, is_last=True))
        if self._framing > _MAX_FRAMING_BYTES:
            self._accept(_Request(b"", b"", None, is_last=True))

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"content-length" and int(value) > MAX_BODY_BYTES:
            self._finish(None)
        elif name == b"expect":
            self._expects_leave = True

    def on_headers_complete(self) -> None:
        if self._expects_leave and not self._is_ending:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        self._body.write(chunk)
        self._framing -= len(chunk) + len(chunk) // 64  # a chunk of a usual size pays for its own framing
        if self._body.tell() > MAX_BODY_BYTES:
            self._finish(None)

    def on_message_complete(self) -> None:
        self._body.write(PADDING)
        self._finish(self._body.getvalue())

    def _finish(self, body: bytes | None) -> None:
        is_last = body is None or not self._parser.should_keep_alive()
        self._accept(_Request(self._parser.get_method(), self._url.partition(b"?")[0], body, is_last))
        self._url, self._body, self._framing, self._expects_leave = b"", io.BytesIO(), 0, False

    def _accept(self, request: _Request) -> None:
        if not self._is_ending:
            self._is_ending = request.is_last
            self._requests.append(request)
            self._answering = self._answering or asyncio.create_task(self._answer())

    async def _answer(self) -> None:
        while self._requests:
            request = self._requests.popleft()
            status, body = await self._respond(request)
            # After a 503, a caller behind a Service should move to another replica.
            is_last = request.is_last or status not in (HTTPStatus.OK, HTTPStatus.BAD_REQUEST)
            ending = b"Connection: close\r\n" if is_last else b""
            if not self._transport.is_closing():
                head = b"%b%bContent-Length: %d\r\n\r\n" % (_HEADS[status], ending, len(body))
                self._transport.writelines((head, body))
            if is_last:
                self._is_ending = True
                self._requests.clear()
                asyncio.get_running_loop().call_later(
                    _LINGER_SECONDS * (status != HTTPStatus.OK), self._transport.close
                )
        self._answering = None

    async def _respond(self, request: _Request) -> Response:
        if not request.method:
            return error(400, "not a plain HTTP/1.1 request")
        if request.path not in self._routes:
            return error(404, f"expected one of {b', '.join(self._routes).decode()}")
        if request.method != b"POST":
            return error(405, "expected POST")
        try:
            return await self._routes[request.path](request.body)
        except Exception:
            log.exception("cannot answer %s", request.path.decode())
            return error(500, "an internal error; the extender's log has it")
