"""Waking the pods that we refused, on a virtual clock."""

from unittest.mock import patch

import pytest

from extender.runtime.writes import WriteQueue
from extender.server.retry import Retries
from tests.simulation.bare import bare_api, connect
from tests.simulation.clock import EPOCH
from tests.support.build import pod, policy, pool, stamp, unit
from tests.support.world import World


@pytest.fixture
def api():
    with bare_api() as api:
        yield api


def test_pods_at_one_cap_cost_one_evaluation_a_round_and_only_those_that_fit_are_woken(api):
    waiting = [pod(f"db-{n}", {"app": "web", "name": f"db-{n}"}, pvcs=[f"data-db-{n}"]) for n in range(200)]
    world, (process, link) = World(*pool("a", 3), policy(unit("a", 0)), *waiting), connect(api)
    for one in waiting:
        api.create("pods", one)
        assert world.filter(one) == []
    queue = WriteQueue(link.client, 100, lambda: True)
    process.watch_over(queue.run()), process.watch_over(Retries(world.placer, queue).run())
    with patch.object(world.placer, "context_of", wraps=world.placer.context_of) as consider:
        api.loop.run_for(5.1)
    assert consider.call_count == 10
    world.add(policy(unit("a", 2)))
    api.loop.run_for(2)
    woken = [item["metadata"]["name"] for _, kind, item in api.history["pods"] if kind == "MODIFIED"]
    assert sorted(woken) == ["db-0", "db-1"]


def test_pods_that_kube_scheduler_keeps_refusing_hold_up_no_other_namespaces_retry(api):
    def waiting(name, namespace, age):
        return pod(name, {"app": name}, meta={"namespace": namespace, "creationTimestamp": stamp(EPOCH - age)})

    everyone = [*(waiting(f"p{n}", "busy", 100) for n in range(100)), waiting("q", "quiet", 1)]
    world, (process, link) = World(*pool("a", 1, ips=0), *everyone), connect(api)
    for one in everyone:
        api.create("pods", one)
        assert world.filter(one) == []
    world.add(*pool("a", 1, ips=50))
    queue = WriteQueue(link.client, 100, lambda: True)
    process.watch_over(queue.run()), process.watch_over(Retries(world.placer, queue).run())
    api.loop.run_for(0.9)
    assert "annotations" in api.objects["pods"]["q"]["metadata"]
