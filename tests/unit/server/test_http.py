"""Our two users of llhttp: the verbs' server, and the connections for writes."""

import asyncio
import json
import re
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.kube.client import ApiError, Client
from extender.kube.credentials import Credentials
from extender.kube.resources import PODS
from extender.server.http import Response
from extender.server.listeners import Address, listening, serving_routes
from extender.server.names import PADDING


async def echo(body):
    if body == b"fail" + PADDING:
        raise RuntimeError("a bug")
    await asyncio.sleep(0.2 if body == b"slow" + PADDING else 0)
    return Response(200, body.removesuffix(PADDING).hex().encode())


def post(body, *headers, chunked=False):
    length = b"Transfer-Encoding: chunked" if chunked else b"Content-Length: %d" % len(body)
    parts = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (body[:1], body[1:]) if part) + b"0\r\n\r\n"
    return b"\r\n".join([b"POST /echo?a=b HTTP/1.1", length, *headers, b"", parts if chunked else body])


CHUNKED = b"POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"


def answers(*pieces):
    """The status and body of each, until the server closes the connection."""

    async def run():
        async with listening(serving_routes({b"/echo": echo}), Address("127.0.0.1", 0)) as url:
            reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
            for piece in pieces:
                writer.write(piece)
                await asyncio.sleep(0.001)
            return await asyncio.wait_for(reader.read(), 10)

    found = re.findall(rb"HTTP/1.1 (\d+) .*?\r\n\r\n(.*?)(?=HTTP/1.1 \d|$)", asyncio.run(run()), re.DOTALL)
    return [(int(status), body.decode()) for status, body in found]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.binary(max_size=30), st.booleans()), max_size=4), st.lists(st.integers(0, 400), max_size=6)
)
def test_requests_are_answered_in_order_however_the_bytes_are_cut(requests, cuts):
    stream = b"".join(post(body, chunked=chunked) for body, chunked in requests) + post(b"", b"Connection: close")
    cuts = [0, *sorted(cuts), None]
    pieces = [stream[cuts[index] : cuts[index + 1]] for index in range(len(cuts) - 1)]
    assert answers(*pieces) == [(200, body.hex()) for body, _ in requests] + [(200, "")]


@pytest.mark.parametrize(
    ("pieces", "statuses"),
    [
        ([post(b"slow"), post(b"a", b"Connection: close")], [200, 200]),
        ([post(b"a", b"Expect: 100-continue", b"Connection: close")], [100, 200]),
        ([post(b"fail"), post(b"a")], [500]),
        ([b"GET /echo HTTP/1.1\r\n\r\n"], [405]),
        ([b"POST /other HTTP/1.1\r\n\r\n"], [404]),
        ([b"\x16\x03\x01 a TLS greeting"], [400]),
        ([b"POST /echo HTTP/1.1\r\nPadding: ", *[b"x" * 30_000] * 5], [400]),
        ([CHUNKED + b"0\r\n", *[b"a: b\r\n" * 5000] * 20, b"\r\n"], [400]),
        ([CHUNKED + b"0\r\nPadding: ", *[b"x" * 30_000] * 20, b"\r\n\r\n"], [400]),
        ([CHUNKED + b"1;a=", *[b"x" * 30_000] * 20, b"\r\nx\r\n0\r\n\r\n"], [400]),
        ([CHUNKED, *[b"1\r\nx\r\n" * 5000] * 20, b"0\r\n\r\n"], [400]),
        ([*[b"\r\n" * 15_000] * 20, post(b"a", b"Connection: close")], [400]),
    ],
)
def test_the_odd_requests(pieces, statuses):
    assert [status for status, _ in answers(*pieces)] == statuses


def test_a_long_body_in_chunks_of_a_usual_size_and_a_long_row_of_requests_are_not_refused():
    body = CHUNKED.replace(b"/echo", b"/other") + b"400\r\n%b\r\n" % (b"x" * 1024) * 12_000 + b"0\r\na: b\r\n\r\n"
    row = [post(b"a", b"Padding: " + b"x" * 30_000)] * 5
    assert [status for status, _ in answers(*row, body)] == [200] * 5 + [404]


def test_a_request_under_way_is_answered_before_the_server_stops():
    async def run():
        async with listening(serving_routes({b"/echo": echo}), Address("127.0.0.1", 0)) as url:
            reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
            writer.write(post(b"slow"))
            await asyncio.sleep(0.05)
        return await asyncio.wait_for(reader.read(), 10)

    assert asyncio.run(run()).endswith(b"slow".hex().encode())


@asynccontextmanager
async def client_of(handler, *, through_proxy=False):
    async with RawTestServer(handler) as server, aiohttp.ClientSession() as session:
        url = str(server.make_url("")).rstrip("/")
        host, proxy = ("http://127.0.0.1:1", url) if through_proxy else (url, None)
        options = {"ssl": True, "server_hostname": None, "proxy": proxy}
        client = Client(session, None, Credentials(f"{host}/prefix", {"Authorization": "Bearer t"}, options))
        yield client
        client.close()


@pytest.mark.parametrize("through_proxy", [False, True])
def test_writes_share_a_connection_and_a_refusal_keeps_its_message(through_proxy):
    seen = []

    async def handler(request):
        seen.append((request.transport, request.method, request.path, request.headers["Authorization"]))
        response = web.json_response({"message": (await request.json())["say"]}, status=409 if seen[1:] else 201)
        response.enable_chunked_encoding()
        return response

    async def run():
        async with client_of(handler, through_proxy=through_proxy) as client:
            await client.send("patch", PODS.at("a", "b"), {"say": ""})
            with pytest.raises(ApiError, match="HTTP 409: taken"):
                await client.send("patch", PODS.at("a", "b"), {"say": "taken"})

    asyncio.run(run())
    assert seen == [(seen[0][0], "PATCH", "/prefix/api/v1/namespaces/a/pods/b", "Bearer t")] * 2


@pytest.mark.parametrize("fault", ["late", "cut"])
def test_a_write_with_no_answer_is_in_doubt_is_not_repeated_and_does_not_confuse_the_next(fault):
    seen = []

    async def handler(request):
        seen.append(await request.json())
        if seen[1:]:
            return web.Response(status=422)
        await asyncio.sleep(1.2) if fault == "late" else request.transport.abort()
        return web.Response(status=201)

    async def run():
        async with client_of(handler) as client:
            for number, status in enumerate((0, 422)):
                with pytest.raises(ApiError) as raised:
                    await client.send("create", PODS.at("a"), {"number": number}, timeout=1)
                assert raised.value.status == status

    asyncio.run(run())
    assert seen == [{"number": 0}, {"number": 1}]


@pytest.mark.parametrize("cut", [0, 3])
def test_a_list_is_streamed_item_by_item_and_a_cut_one_is_an_error(cut):
    items = [{"name": f"pod-{number}", "padding": "é" * 100} for number in range(300)]

    async def handler(_):
        return web.Response(text=json.dumps({"kind": "List", "items": items}, ensure_ascii=False)[: -cut or None])

    async def run():
        async with client_of(handler) as client:
            return [item async for item in client.stream(PODS.at())]

    if cut:
        with pytest.raises(ApiError, match="unreadable answer"):
            asyncio.run(run())
    else:
        assert asyncio.run(run()) == items
