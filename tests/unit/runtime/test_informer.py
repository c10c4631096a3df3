"""Faults of a watch that a real API server cannot be made to show on demand."""

import asyncio
import json
import logging
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from extender.features.feature import caches_of, handlers, pollers
from extender.kube.client import Client
from extender.kube.credentials import Credentials
from extender.runtime.caches import read_once
from extender.runtime.informer import Informer
from tests.support.build import node
from tests.support.world import World


def at(version, manifest):
    return manifest | {"metadata": manifest["metadata"] | {"resourceVersion": version}}


def page(version, *nodes, then=""):
    return json.dumps({"metadata": {"resourceVersion": version, "continue": then}, "items": list(nodes)})


def events(*pairs):
    return "".join(json.dumps({"type": kind, "object": item}) + "\n" for kind, item in pairs)


@asynccontextmanager
async def client_of(answer):
    async with RawTestServer(answer) as server, aiohttp.ClientSession() as session:
        yield Client(session, session, None, Credentials(str(server.make_url("")), {}, {}))


QUIET = object()  # a watch that runs to its end with nothing to tell


def follow(*answers, name="nodes"):
    """Gives the answers in turn. Returns the cluster, and the query of each call."""
    cluster, queries, script = World().cluster, [], list(answers)

    async def run():
        finished = asyncio.Event()

        async def answer(request):
            queries.append(dict(request.query))
            if not script:
                finished.set()
            body = script.pop(0) if script else 500
            if body is QUIET:
                body = await asyncio.sleep(0.6, "")
            return web.Response(status=body) if isinstance(body, int) else web.Response(text=body)

        async with client_of(answer) as client:
            handler = next(handler for handler in handlers(cluster) if handler.name == name)
            task = asyncio.create_task(Informer(client, handler, cluster.problems, 1).run())
            await asyncio.wait_for(finished.wait(), 20)
            task.cancel()

    asyncio.run(run())
    return cluster, queries


def test_pages_are_followed_and_a_bookmark_moves_the_version_on():
    bookmark = "BOOKMARK", {"metadata": {"resourceVersion": "9"}}
    cluster, queries = follow(page("5", node("a"), then="more"), page("5", node("b")), events(bookmark))
    assert cluster.nodes.existing() == ["a", "b"]
    assert [query.get("continue") or query.get("resourceVersion") for query in queries] == [None, "more", "5", "9"]


@pytest.mark.parametrize("gone", [410, events(("ERROR", {"code": 410, "message": "too old"}))], ids=["status", "event"])
def test_a_lost_version_brings_a_list_that_notices_deletions(gone):
    cluster, queries = follow(page("5", node("a"), node("b")), gone, page("8", node("b"), node("c")))
    assert (cluster.nodes.existing(), queries[-1]["resourceVersion"]) == (["b", "c"], "8")


def test_a_list_that_expires_halfway_drops_nothing_and_starts_again():
    cluster, queries = follow(page("5", node("a"), node("b")), 410, page("6", node("a"), then="more"), 410)
    assert (cluster.nodes.existing(), "continue" in queries[-1]) == (["a", "b"], False)


def test_a_broken_object_or_a_cut_line_affects_nothing_else():
    huge, broken = at("6", node("huge", annotations={"a": "x" * 2**21})), at("7", node("broken", cpu="lots"))
    cluster, queries = follow(page("5"), events(("ADDED", huge), ("ADDED", broken)) + '{"type": "ADD', "not JSON\n")
    assert (cluster.nodes.existing(), queries[-1]["resourceVersion"]) == (["huge", "broken"], "7")
    assert list(cluster.problems) == [("unreadable Node", "broken")]


@pytest.mark.parametrize(("watch", "resumed_at"), [(QUIET, "70"), ("", "5")], ids=["clean", "cut short"])
def test_a_watch_of_events_resumes_from_a_version_read_before_the_last_clean_one_began(watch, resumed_at):
    _, queries = follow(page("5"), page("70"), watch, page("90"), name="events")
    assert [query["resourceVersion"] for query in queries if "watch" in query] == ["5", resumed_at]
    assert queries[1] == {"limit": "1"}


def test_no_optional_source_waits_for_another_to_start():
    """The list of pods ends only when every handler has asked."""
    cluster, asked = World(load={"source": "none"}).cluster, set()

    async def run():
        all_have_asked = asyncio.Event()

        async def answer(request):
            query = {key: value for key, value in request.query.items() if key.endswith("Selector")}
            if request.query.get("limit") != "1":  # a watch of events also asks for the latest version
                asked.add((request.path, *query.values()))
            if len(asked) == len(handlers(cluster)):
                all_have_asked.set()
            if "watch" in request.query or request.path == "/api/v1/pods":
                await all_have_asked.wait()
            return web.Response(text="" if "watch" in request.query else page("5"))

        async with client_of(answer) as client:
            task = asyncio.create_task(caches_of(cluster, client).run())
            await asyncio.wait_for(all_have_asked.wait(), 20)
            task.cancel()
            await asyncio.wait([task])

    asyncio.run(run())
    assert len(asked) == len(handlers(cluster))


@pytest.mark.parametrize(("sources", "is_a_fault"), [("auto", False), (["auto", "cilium"], True)])
def test_an_api_that_auto_may_not_read_is_no_fault_but_one_look_tells_of_it(sources, is_a_fault, caplog):
    cluster = World(ip={"sources": sources}, load={"source": "none"}).cluster

    async def answer(request):
        status = 403 if "ciliumnodes" in request.path else 404 if "azure" in request.path else 200
        return web.Response(status=status, text="" if "watch" in request.query else page("5"))

    async def run():
        async with client_of(answer) as client:
            live = caches_of(cluster, client)
            task = asyncio.create_task(live.run())
            while live.not_ready_reason():
                await asyncio.sleep(0.01)
            live.review()
            task.cancel()
            return all(map(live.is_current, live.informers)), await read_once(
                client, handlers(cluster), pollers(cluster, client), cluster.problems
            )

    is_all_up, (loss,) = asyncio.run(run())
    warnings = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert (not is_all_up, bool(cluster.problems), bool(warnings)) == (is_a_fault,) * 3
    assert "ciliumnodes" in loss
