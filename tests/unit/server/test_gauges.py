"""The series for each node and unit, as Prometheus' own parser reads them."""

import asyncio
import time

from prometheus_client.parser import text_string_to_metric_families

from extender.server.gauges import gauge_text
from tests.support.build import node, pod, pods, policy, pool, stamp, unit
from tests.support.world import World


def samples(text):
    families = text_string_to_metric_families(text.decode())
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_limits_and_units_are_shown_and_any_name_stays_text():
    odd = 'a"} 1\n\\'
    world = World(node(odd, ips=7), *pool("b", 1), policy(unit("b", 2)), *pods("web", 3, {"app": "web"}))
    (key,) = world.cluster.policies.valid
    assert samples(asyncio.run(gauge_text(world.cluster))) == {
        ("extender_cost_per_month", "true"): 1080.12,
        ("extender_idle_cost_per_month", "true"): 1080.12,
        ("extender_spot_ratio",): 0,
        ("extender_node_ip_limit", odd, "terway"): 7,
        ("extender_unit_pods", key, "1"): 0,
        ("extender_unit_cap", key, "1"): 2,
        ("extender_unit_waiting_pods", key, "1"): 2,
        ("extender_unit_waiting_pods", key, "none"): 1,
        ("extender_refused_pods",): 0,
        ("extender_longest_refusal_seconds",): 0,
        ("extender_pods_without_ip",): 0,
        ("extender_nodes_with_fresh_load",): 0,
        ("extender_open_moves",): 0,
        ("extender_emptying_nodes",): 0,
    }


def test_only_pods_that_we_keep_pending_count_as_refused():
    def pending(name, seconds, message):
        since = stamp(time.time() - seconds)
        condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": since}
        return pod(name, status={"conditions": [condition | {"message": f"0/1 nodes are available: 1 {message}."}]})

    ours, theirs = "node(s) had no free pod IP", "Insufficient cpu"
    world = World(
        pending("a", 600, ours), pending("b", 5, ours), pending("c", 9000, theirs), schedulerName="default-scheduler"
    )
    found = samples(asyncio.run(gauge_text(world.cluster)))
    assert (found["extender_refused_pods",], found["extender_longest_refusal_seconds",] // 100) == (2, 6)


def test_other_work_goes_on_during_a_scrape_and_may_remove_nodes(monkeypatch):
    monkeypatch.setattr("extender.runtime.pacing.SLICE_SECONDS", -1)
    world = World(*pool("a", 10, ips=5))

    async def scrape_while_a_node_goes():
        scrape = asyncio.create_task(gauge_text(world.cluster))
        await asyncio.sleep(0)
        world.cluster.remove_node("a-9", 0)
        return await scrape

    found = samples(asyncio.run(scrape_while_a_node_goes()))
    assert {key[1] for key in found if key[0] == "extender_node_ip_limit"} == {f"a-{n}" for n in range(9)}
