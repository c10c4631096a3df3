"""Writes and streams, against a server that misbehaves."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from extender.kube.client import ApiError, Client, connect
from extender.kube.credentials import Credentials
from extender.kube.resources import PODS


@asynccontextmanager
async def client_of(handler, *, through_proxy=False):
    async with RawTestServer(handler) as server, aiohttp.ClientSession() as session:
        url = str(server.make_url("")).rstrip("/")
        host, proxy = ("http://127.0.0.1:1", url) if through_proxy else (url, None)
        options = {"ssl": True, "server_hostname": None, "proxy": proxy}
        client = Client(session, session, None, Credentials(f"{host}/prefix", {"Authorization": "Bearer t"}, options))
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


def test_a_read_never_draws_a_connection_that_a_burst_of_writes_left(tmp_path):
    """When their host dies each of those costs a time-out, and two would end the leader's term."""
    transports = {"GET": set(), "POST": set()}

    async def handler(request):
        transports[request.method].add(request.transport)
        return web.json_response({})

    async def run():
        async with RawTestServer(handler) as server:
            kubeconfig = {
                "current-context": "a",
                "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
                "clusters": [{"name": "a", "cluster": {"server": str(server.make_url(""))}}],
                "users": [{"name": "a", "user": {"token": "t"}}],
            }
            (tmp_path / "config").write_text(json.dumps(kubeconfig))
            async with connect(tmp_path / "config") as client:
                await asyncio.gather(*(client.send("create", PODS.at("a"), {}) for _ in range(5)))
                await client.get(PODS.at("a", "b"), dict)

    asyncio.run(run())
    assert len(transports["GET"]) == 1
    assert not transports["GET"] & transports["POST"]
