"""The verbs' port: its refusals, and its end."""

import asyncio
import re
from contextlib import suppress

import pytest

from extender.server.listeners import Address, listening
from extender.server.names import PADDING
from extender.server.routes import verbs_app

CHUNKED = b"POST /echo HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"


async def echo(body):
    if body == b"fail" + PADDING:
        raise RuntimeError("a bug")
    await asyncio.sleep(0.2 if body == b"slow" + PADDING else 0)
    return body.removesuffix(PADDING)


def post(body, *headers, length=None):
    head = b"POST /echo?a=b HTTP/1.1", b"Host: a", b"Content-Length: %d" % (length or len(body)), *headers
    return b"\r\n".join([*head, b"", body])


def serving(not_ready=None):
    async def admit():
        return not_ready

    return listening(verbs_app([echo], admit), Address("127.0.0.1", 0))


def statuses(*pieces, not_ready=None):
    """Of each answer, until the server closes the connection."""

    async def run():
        async with serving(not_ready) as url:
            reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
            answers = asyncio.create_task(reader.read(2**16))
            for piece in pieces:
                if not answers.done():
                    writer.write(piece)
                    await asyncio.sleep(0.001)
            said = await asyncio.wait_for(answers, 10)
            with suppress(ConnectionError):
                said += b"" if b" 413 " in said else await asyncio.wait_for(reader.read(), 15)
            writer.close()
            return said

    return list(map(int, re.findall(rb"HTTP/1.[01] (\d+) ", asyncio.run(run()))))


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        ([post(b"slow"), post(b"a", b"Connection: close")], [200, 200]),
        ([CHUNKED + b"400\r\n%b\r\n" % (b"x" * 1024) * 1000 + b"0\r\na: b\r\n\r\n"], [200]),
        ([post(b"fail")], [500]),
        ([post(b"a", length=2**28 + 1)], [413]),
        ([b"\x16\x03\x01 a TLS greeting"], [400]),
        ([b"POST /echo HTTP/1.1\r\nPadding: ", *[b"x" * 30_000] * 5], [400]),
        ([CHUNKED + b"0\r\n" + b"a: b\r\n" * 5000], [400]),
        ([CHUNKED + b"0\r\nPadding: " + b"x" * 30_000], [400]),
    ],
)
def test_the_odd_requests(pieces, expected):
    assert statuses(*pieces) == expected


def test_a_replica_that_is_not_ready_ends_the_connection():
    assert statuses(post(b"a"), not_ready="another replica holds the lease") == [503]


def test_a_request_under_way_is_answered_before_the_server_stops():
    async def run():
        async with serving() as url:
            reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
            writer.write(post(b"slow"))
            await asyncio.sleep(0.05)
        return await asyncio.wait_for(reader.read(), 10)

    assert asyncio.run(run()).endswith(b"slow")
