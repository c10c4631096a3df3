"""What is fetched about a pod that may be moved."""

import asyncio
import time
from unittest.mock import AsyncMock

import msgspec
import pytest

from extender.moves.pod_details import PodDetails
from tests.support.build import node, pod, pod_reading, stamp
from tests.support.world import START, World


def details_of(manifest, client):
    cluster = World(node("a"), manifest).cluster
    return PodDetails(client, cluster), cluster.pods["default/p"]


def written(manager, field):
    return {"managedFields": [{"manager": manager, "fieldsV1": {"f:spec": {field: {}}}}]}


@pytest.mark.parametrize(
    ("meta", "is_candidate"),
    [
        (written("kube-controller-manager", "f:containers"), True),
        (written("kube-scheduler", "f:nodeName"), True),
        (written("kube-controller-manager", "f:nodeName"), False),
        ({"uid": "another"}, False),
    ],
)
def test_a_pod_is_no_candidate_if_its_template_names_the_node_or_another_has_its_name(meta, is_candidate):
    client = AsyncMock(**{"get.return_value": msgspec.json.encode(pod("p", on="a", meta=meta))})
    details, record = details_of(pod("p", on="a"), client)
    assert (asyncio.run(details.candidate(record, (0, 0))) is not None) == is_candidate


@pytest.mark.parametrize(
    ("pod_age", "reading_age", "usage"),
    [(1000, 10, (2000, 2**20)), (1000, 200, None), (5, 10, None)],
    ids=["fresh", "expired", "of an earlier pod with that name"],
)
def test_usage_is_listed_once_and_counts_if_it_is_fresh_and_the_pods_own(monkeypatch, pod_age, reading_age, usage):
    monkeypatch.setattr(time, "time", lambda: START)
    client = AsyncMock(**{"items.return_value": [msgspec.json.encode(pod_reading("p", 2, at=START - reading_age))]})
    details, record = details_of(pod("p", on="a", meta={"creationTimestamp": stamp(START - pod_age)}), client)
    assert [asyncio.run(details.usage(record)) for _ in range(2)] == [usage, usage]
    assert client.items.await_count == 1
