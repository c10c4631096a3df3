"""The kernels against a plain reference, and the invariants under any order of events."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.features.ips.columns import NodeIps
from extender.scheduling.placer import NoRoom
from extender.state.nodes.columns import columns_of
from tests.support import build
from tests.support.build import node, pod, policy, reading, unit
from tests.support.world import World

WEB = {"app": "web"}
SHY = {"key": "shy", "effect": "PreferNoSchedule"}

node_facts = st.fixed_dictionaries(
    {
        "pool": st.sampled_from("abc"),
        "zone": st.sampled_from(["z1", "z2", "z3", None]),
        "ips": st.none() | st.integers(0, 3),
        "short": st.sampled_from([False] * 5 + [True]),
        "pods": st.integers(0, 2),
        "millicores": st.none() | st.integers(0, 12000),
        "cache": st.sampled_from([False] * 3 + [True]),
        "shy": st.sampled_from([False] * 3 + [True]),
    }
)
caps = st.lists(st.tuples(st.sampled_from("abc"), st.none() | st.integers(0, 5)), max_size=3, unique_by=lambda u: u[0])


def world_of(facts, units, **config):
    manifests = [build.pvc("data")] + ([policy(*(unit(*one) for one in units))] if units else [])
    for name, fact in facts.items():
        labels = {"pool": fact["pool"]} | (build.cached("data") if fact["cache"] else {})
        condition = str(not fact["short"])
        manifests.append(
            node(name, labels, zone=fact["zone"], ips=fact["ips"], taints=[SHY] * fact["shy"], SufficientIP=condition)
        )
        manifests += build.pods(f"on-{name}", fact["pods"], WEB, cpu=1, on=name)
        if fact["millicores"] is not None:
            manifests.append(reading(name, f"{fact['millicores']}m"))
    return World(*manifests, **config)


def reference(facts, units, offer, threshold, data, spreads, heat):
    """The costs of each node that should pass, in order of weight, for a pod that requests one core."""

    def percent(name):
        fact = facts[name]
        return ((fact["pods"] * 1000 if fact["millicores"] is None else fact["millicores"]) + 850) / 100

    def is_allowed(fact):
        has_ip = not fact["short"] and (fact["ips"] is None or fact["pods"] < fact["ips"])
        return has_ip and (data != "required" or fact["cache"])

    def first_unit(names):
        for pool, cap in units:
            members = sum(fact["pods"] for fact in facts.values() if fact["pool"] == pool)
            if (cap is None or members < cap) and (inside := [one for one in names if facts[one]["pool"] == pool]):
                return inside
        return [] if units else names

    def costs(name, passing):
        fact, zones = facts[name], {fact["zone"] for fact in facts.values() if fact["cache"]} - {None}
        points = (100 * fact["cache"] + 50 * (fact["zone"] in zones)) * bool(data)
        in_zone = sum(other["pods"] for other in facts.values() if other["zone"] == fact["zone"])
        zone_count = len({facts[one]["zone"] for one in passing})
        crowding = in_zone * math.log(zone_count + 2) + fact["pods"] * math.log(len(passing) + 2)
        used, read = percent(name) / 100, [one["millicores"] for one in facts.values() if one["millicores"] is not None]
        if read and fact["millicores"] is None and fact["pods"]:
            used = max(used, sum(read) / (10_000 * len(read) + 1) + 0.1 + 0.085)
        used += 0.02 * (fact["pods"] / 10 - used)
        busy = used + (0.2 if fact["cache"] and not data else 0)
        return (
            -points,
            300 * fact["shy"] + heat(name),
            round(crowding * spreads, 9),
            round(min(busy, 2 - 1 / max(busy, 1)), 6),
        )

    allowed = [name for name in offer if is_allowed(facts[name])]
    cool = [
        one
        for one in allowed
        if not threshold or facts[one]["millicores"] is None or math.floor(percent(one) + 0.5) <= threshold
    ]
    passing = first_unit(cool) or first_unit(allowed)
    return {name: costs(name, passing) for name in passing}


@settings(max_examples=300)
@given(
    st.lists(node_facts, min_size=1, max_size=12),
    caps,
    st.sampled_from([0, 30, 70]),
    st.sampled_from([None, "preferred", "required"]),
    st.integers(0, 5),
    st.booleans(),
    st.randoms(),
)
def test_filter_and_prioritize_agree_with_a_plain_reference(fact_list, units, threshold, data, length, spreads, random):
    facts = {f"n{index}": fact for index, fact in enumerate(fact_list)}
    world = world_of(facts, units, shortlist=length, load={"thresholds": {"cpu": threshold}, "weights": {"cpu": 1}})
    offer = random.sample(list(facts), random.randint(0, len(facts)))
    labels, restarts = WEB | {"fluid.io/dataset.data.sched": data or ""}, "Always" if spreads else "Never"
    incoming = pod("p", labels, cpu=1, pvcs=["data"] * bool(data), restartPolicy=restarts)
    ranking = world.decide(incoming, offer).ranking
    heat = sum(ranking.shares.get(name, np.zeros(len(ranking.rows))) for name in ("heat", "overload"))
    heat_of = {world.cluster.nodes.names[row]: points for row, points in zip(ranking.rows, heat, strict=True)}
    costs = reference(facts, units, offer, threshold, data, spreads, heat_of.get)

    passing, expected = world.passing(incoming, offer), sorted(costs, key=costs.get)[: length or None]
    assert set(passing) <= set(costs)
    assert len(set(passing)) == len(passing) == len(expected)
    ordered = slice(None if length else 1)
    assert [costs[one] for one in passing[ordered]] == [costs[one] for one in expected[ordered]]

    scores = world.scores(incoming, offer)
    assert all(score in range(11) for score in scores.values())
    assert all(scores[one] == 0 for one in offer if one not in costs)
    assert not passing or scores[passing[0]] == 10
    assert all(scores[one] >= scores[other] for one in costs for other in costs if costs[one][0] < costs[other][0])


@settings(max_examples=150)
@given(st.lists(node_facts, min_size=1, max_size=6), caps, st.booleans(), st.randoms())
def test_no_order_of_events_breaks_a_limit_or_skips_a_unit(fact_list, units, with_bind_verb, random):
    facts = {f"n{index}": fact | {"pods": 0, "short": False} for index, fact in enumerate(fact_list)}
    world = world_of(facts, units, shortlist=3)
    offered, bound, unreported = {}, {}, []

    def usage():
        on_node = Counter(bound.values())
        return on_node, Counter(facts[name]["pool"] for name in on_node.elements())

    for step in range(40):
        action = random.choice(["filter", "filter", "bind", "report", "delete"])
        if action == "filter":
            name = random.choice([f"p{step}", *offered])
            offered.pop(name, None)
            if answer := world.filter(pod(name, WEB)):
                on_node, in_pool = usage()
                for pool, cap in units[: [one for one, _ in units].index(facts[answer[0]]["pool"])] if units else ():
                    ips = [
                        math.inf if fact["ips"] is None else fact["ips"]
                        for fact in facts.values()
                        if fact["pool"] == pool
                    ]
                    promised = sum(facts[nodes[0]]["pool"] == pool for nodes in offered.values())
                    assert in_pool[pool] + promised >= min(sum(ips), math.inf if cap is None else cap)
                offered[name] = answer
        elif action == "bind" and offered:
            name = random.choice(list(offered))
            bound[name] = random.choice(offered.pop(name))
            unreported.append(name)
            if with_bind_verb:
                try:
                    world.placer.reserve(world.record(pod(name, WEB)), bound[name], world.now)
                except NoRoom as error:
                    pytest.fail(f"filter offered a node that bind refuses: {error}")
        elif action == "report" and unreported:
            name = unreported.pop(0)
            world.add(pod(name, WEB, on=bound[name]))
        elif action == "delete" and (reported := [one for one in bound if one not in unreported]):
            del bound[reported[0]]
            world.delete(reported[0])
        on_node, in_pool = usage()
        assert all(facts[name]["ips"] is None or count <= facts[name]["ips"] for name, count in on_node.items())
        assert all(cap is None or in_pool[pool] <= cap for pool, cap in units)

    for name in [*offered, *bound]:
        world.delete(name)
    cluster = world.cluster
    assert not (any(map(np.any, columns_of(cluster.reservations.held))) or cluster[NodeIps].used.any())
    assert not (cluster.pods_in or cluster.policies.unit_of or cluster.nodes.assumed_load.any())


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 99), st.sampled_from(["a", "b", None])), max_size=250))
def test_node_churn_leaves_the_same_state_as_a_fresh_start(changes):
    world, pools = World(policy(unit("a")), shortlist=0), {}
    for step, (index, pool) in enumerate(changes):
        pools[f"n{index}"] = pool
        if pool:
            world.add(node(f"n{index}", {"pool": pool}))
        else:
            world.cluster.remove_node(f"n{index}", world.now)
        if step % 10 == 0 or step == len(changes) - 1:
            assert set(world.passing(pod("p", WEB), pools)) == {name for name in pools if pools[name] == "a"}


def test_ties_vary_between_pods():
    world = World(*build.pool("a", 100))
    assert len({world.passing(one)[0] for one in build.pods("p", 50)}) > 25
