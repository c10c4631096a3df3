"""Readings with a wrong date, and Prometheus series that name their node in other ways."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from extender.features.load.config import PrometheusConfig
from extender.features.load.sources import prometheus
from extender.features.load.sources.node_usage import LoadPoller
from extender.kube import objects
from extender.kube.client import ApiError
from extender.kube.convert import convert
from extender.state.usage.readings import Reading
from extender.tools.explain.explanation import explain
from tests.support.build import node, pod, reading, stamp
from tests.support.world import World


@pytest.mark.parametrize(("offset", "words"), [(90, "s ahead of this host's clock"), (-900, "beyond load.expiry")])
def test_clock_skew_is_reported_once_and_until_it_ends(caplog, offset, words):
    cluster = World(node("a")).cluster

    async def items(_):
        return [json.dumps(reading("a", 1, at=time.time() + offset))]

    poller = LoadPoller(SimpleNamespace(items=items), cluster)
    for _ in range(2):
        asyncio.run(poller.poll())
        offset += 5
    (logged,) = caplog.messages
    assert "clock skew" in logged and words in logged
    answer = explain(cluster, convert(pod("p"), objects.Pod), time.time())
    assert not answer.best[0].has_reading and any("clock skew" in note for note in answer.notes)

    offset = 30
    asyncio.run(poller.poll())
    assert not cluster.problems and cluster.usage.read_at[1] > time.time()


def addressed(name, *addresses):
    manifest = node(name)
    manifest["status"]["addresses"] = [{"address": address} for address in addresses]
    return manifest


def nodes_read(labels, **config):
    """From a Prometheus that has one series, with these labels. Also returns the queries."""
    queries = []
    world = World(addressed("a", "10.0.0.1", "fd00::1", "10.9.9.9"), addressed("b", "10.0.0.2", "10.9.9.9"))

    async def handler(request):
        queries.append((await request.post())["query"])
        return web.json_response({"data": {"result": [{"metric": labels, "value": [1, "0.5"]}]}})

    async def run():
        async with RawTestServer(handler) as server:
            source = PrometheusConfig.model_validate({"url": str(server.make_url(""))} | config)
            return await prometheus.read(source, world.cluster.nodes)

    return [one.node for one in asyncio.run(run())], queries


@pytest.mark.parametrize(
    "labels",
    [
        {"instance": "10.0.0.1:9100"},
        {"instance": "[fd00::1]:9100"},
        {"instance": "a:9100"},
        {"instance": "a"},
        {"node": "a", "instance": "10.0.0.2:9100"},
    ],
)
def test_a_series_is_tied_to_its_node_by_name_or_address(labels):
    assert nodes_read(labels)[0] == ["a"]


def test_an_address_of_two_nodes_stands_for_neither():
    with pytest.raises(prometheus.PrometheusError, match="nodeLabel"):
        nodes_read({"instance": "10.9.9.9:9100"})


def test_a_users_queries_and_label_are_sent_as_written():
    own = {"cpu": 'label_replace(busy, "$node", "$1", "host", "(.*)")', "memory": "max by ($node) (full)"}
    assert nodes_read({"node": "b"}, queries=own) == (["b"], [one.replace("$node", "node") for one in own.values()])
    found, queries = nodes_read({"host": "b"}, nodeLabel="host")
    assert found == ["b"] and all("by (host)" in query for query in queries)


class Sources:
    """Each is an HTTP status, or the cores in use on the node `a` and the reading's age."""

    def __init__(self, monkeypatch, **load):
        self.cluster = World(node("a"), load=load).cluster
        self._poller = LoadPoller(self, self.cluster)
        monkeypatch.setattr(prometheus, "read", self._prometheus)

    async def items(self, address):
        answer = self._answers[address.resource.kind]
        if isinstance(answer, int):
            raise ApiError(answer, f"HTTP {answer}")
        cores, at = answer[0], time.time() - answer[1]
        usage = {"nodeUsage": {"resources": {"cpu": str(cores), "memory": "1Gi"}}}
        theirs = {"metadata": {"name": "a"}, "status": {"updateTime": stamp(at), "nodeMetric": usage}}
        return [json.dumps(reading("a", cores, at=at) if address.resource.kind == "NodeMetrics" else theirs)]

    async def _prometheus(self, *_):
        return [Reading("a", time.time() - 120, time.time(), 7000, 1)]

    def poll(self, metrics=404, koordinator=404):
        self._answers = {"NodeMetrics": metrics, "NodeMetric": koordinator}
        asyncio.run(self._poller.poll())
        return self.cluster.usage.source, self.cluster.usage.measured[1, 0] / 1000


URL = {"prometheus": {"url": "http://127.0.0.1:1"}}


@pytest.mark.parametrize(
    ("load", "metrics", "koordinator", "read"),
    [
        ({}, (1, 0), (2, 0), ("metrics-server", 1)),
        ({}, 404, (2, 0), ("koordinator", 2)),
        ({}, 503, (2, 0), ("koordinator", 2)),
        ({}, (1, 900), (2, 0), ("koordinator", 2)),
        (URL, (1, 0), (2, 0), ("metrics-server", 1)),
        (URL, 404, (2, 0), ("prometheus", 7)),
        (URL | {"source": "prometheus"}, (1, 0), (2, 0), ("prometheus", 7)),
        (URL | {"source": "metrics-server"}, 404, (2, 0), (None, 0)),
        (URL | {"source": "none"}, (1, 0), (2, 0), (None, 0)),
    ],
)
def test_the_first_source_with_readings_is_read_unless_one_is_named(monkeypatch, load, metrics, koordinator, read):
    assert Sources(monkeypatch, **load).poll(metrics, koordinator) == read


def test_with_no_source_it_is_quiet_and_it_follows_one_that_comes_and_goes(monkeypatch, caplog):
    caplog.set_level("WARNING")
    sources = Sources(monkeypatch)
    for koordinator in (404, 403, (2, 86400)):
        assert sources.poll(404, koordinator) == (None, 0)
    assert not caplog.messages
    assert sources.poll(koordinator=(2, 60)) == ("koordinator", 2)
    assert sources.poll(koordinator=(4, 30)) == ("koordinator", 4)  # a window already, so not averaged again
    assert sources.poll((4, 10), (9, 0)) == ("metrics-server", 4)
    sources.poll()
    sources.poll()
    (warning,) = caplog.messages
    assert "metrics-server (HTTP 404)" in warning and "koordinator" not in warning
