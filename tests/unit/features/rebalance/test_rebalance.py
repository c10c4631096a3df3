"""Who is moved, and where to."""

from itertools import combinations

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from extender.features.rebalance.relief import fewest, relieve
from extender.kube import objects
from extender.kube.convert import convert
from extender.moves.candidate import Candidate
from extender.moves.move import Move
from extender.moves.recent import Moves
from tests.support import build
from tests.support.build import node, pod, policy, reading, unit
from tests.support.scene import READY, Scene, replica
from tests.support.world import World


def test_the_smallest_of_the_least_important_pods_that_clears_the_excess_goes():
    scene = Scene({"hot": 8, "warm": 3, "cool": 1}).run(replica("tiny"), 0.5).run(replica("enough"), 1.2)
    scene.run(replica("large"), 3).run(replica("important", priority=10), 1.1)
    assert scene.moves() == {"enough": "cool"}


def test_one_important_pod_goes_rather_than_two_unimportant_ones():
    scene = Scene({"hot": 8, "cool": 1}).run(replica("a"), 0.6).run(replica("b"), 0.6).run(replica("c", priority=1), 2)
    assert scene.moves() == {"c": "cool"}


def test_a_spike_a_dip_and_a_frozen_reading_evict_nothing():
    scene = Scene({"hot": 9, "cool": 1}).run(replica("a"), 3)
    assert scene.passes(9).round() == {}
    scene.loads["hot"] = 6
    scene.passes(1).loads["hot"] = 9
    assert scene.passes(9).round() == {}
    scene.wait(170)
    assert scene.round() == {}
    assert scene.passes(1).round() == {"a": "cool"}


@pytest.mark.parametrize(
    "manifest",
    [
        replica("a", kind="DaemonSet"),
        replica("a", kind="Node"),
        replica("a", meta={"ownerReferences": []}),
        replica("a", priority=2_000_000_000),
        replica("a", meta={"annotations": {"scheduler-extender/evict": "false"}}),
        replica("a", labels={"scheduler-extender/evict": "false"}),
        replica("a", meta={"annotations": {"karpenter.sh/do-not-disrupt": "true"}}),
        replica("a", volumes=[{"emptyDir": {}}]),
        replica("a", volumes=[{"hostPath": {"path": "/"}}]),
        replica("a", pvcs=["a-zonal-disk"]),
        replica("a", schedulerName="theirs"),
        replica("a", topologySpreadConstraints=[{"whenUnsatisfiable": "DoNotSchedule"}]),
        replica("a", nodeSelector={"kubernetes.io/hostname": "hot"}),
        replica("a", cpu=11),
    ],
)
def test_some_pods_are_never_moved(manifest):
    assert Scene({"hot": 9, "cool": 1}).run(replica("a"), 3).moves() == {"a": "cool"}
    assert Scene({"hot": 9, "cool": 1}).run(manifest, 3).moves() == {}


def test_the_only_ready_replica_and_other_namespaces_stay():
    assert Scene({"hot": 9, "cool": 1}, replica("a-unready", "away", status={})).run(replica("a"), 3, 0).moves() == {}
    for scope in ({"exclude": ["default"]}, {"include": ["other"]}):
        assert Scene({"hot": 9, "cool": 1}, namespaces=scope).run(replica("a"), 3).moves() == {}


def test_a_pod_that_would_overload_every_destination_stays():
    assert Scene({"hot": 9, "cool": 3}, node("unread")).run(replica("a"), 4.5).moves() == {}


@pytest.mark.parametrize(("sibling_on", "zone", "moves"), [("cool", "x", 0), ("busy", "y", 0), ("busy", "x", 1)])
def test_a_move_never_brings_replicas_closer_together(sibling_on, zone, moves):
    nodes = node("hot", zone="x"), node("cool", zone=zone), node("busy", zone="y")
    scene = Scene({"hot": 9, "cool": 1, "busy": 6.5}, *nodes, replica("a-other", sibling_on))
    assert len(scene.run(replica("a"), 3).moves()) == moves


def test_a_node_that_cannot_be_brought_under_loses_nothing():
    assert Scene({"hot": 9.5, "cool": 1}).run(replica("a"), 1).moves() == {}


def test_planned_moves_count_against_load_ips_and_requests():
    def moves(cool, **spec):
        scene = Scene({"hot": 9, "other": 8.9, "cool": 1}, cool)
        return scene.run(replica("a", **spec), 2.5).run(replica("b", "other", **spec), 2.5).moves()

    assert moves(node("cool")) == {"a": "cool", "b": "cool"}
    assert moves(node("cool", cpu=8)) == moves(node("cool", ips=1)) == {"a": "cool"}
    assert moves(node("cool"), memory="60Gi") == {"a": "cool"}


def test_a_move_keeps_to_the_required_cache_and_to_no_later_unit():
    loads, web = {"hot": 9, "peer": 4, "idle": 0}, {"app": "web"}
    pools = node("hot", {"pool": "a"}), node("idle", {"pool": "b"}), policy(unit("a", 1), unit("b"))
    assert Scene(loads, *pools).run(replica("a", labels=web), 2).moves() == {}
    assert Scene(loads, *pools, node("peer", {"pool": "a"})).run(replica("a", labels=web), 2).moves() == {"a": "peer"}
    reader = replica("a", labels={"fluid.io/dataset.data.sched": "required"}, pvcs=["data"])
    assert Scene(loads, build.pvc("data"), node("hot", build.cached("data"))).run(reader, 2).moves() == {}


@pytest.mark.parametrize(("limit", "moved"), [({}, 2), ({"maxPerNode": 5}, 3), ({"maxPerRound": 1}, 1)])
def test_the_gate_limits_a_round(limit, moved):
    scene = Scene({"hot": 10, "cool": 1}, **limit)
    for name in "abcd":
        scene.run(replica(name), 1)
    assert len(scene.moves()) == moved


def test_a_refused_pod_gives_way_to_the_next_best():
    scene = Scene({"hot": 8, "cool": 1}).run(replica("guarded"), 1.2).run(replica("free"), 2)
    assert scene.moves(refusing={"guarded"}) == {"free": "cool"}
    assert list(scene.cluster[Moves].recent) == [("default", "ReplicaSet", "free")]


def test_the_replacement_is_steered_and_then_left_alone_for_an_hour():
    scene = Scene({"hot": 9, "cool": 1, "warm": 3}).run(replica("a"), 2).run(replica("b"), 3)
    assert scene.moves() == {"a": "cool"}
    scene.delete("a")
    new = replica("a-new", None, meta={"creationTimestamp": build.stamp(scene.now)})
    assert scene.passing(new) == ["cool", "warm"]
    assert scene.scores(new)["cool"] == 10 > 5 >= scene.scores(new)["warm"]
    assert scene.passing(new, ["hot", "warm"]) == ["warm"]
    assert scene.passing(new, ["hot"]) == ["hot"]
    new["spec"]["nodeName"] = "cool"
    scene.run(new, 2, 0)
    assert scene.passes(3).round() == {}  # still hot, but the readings reach back before the move
    scene.loads |= {"hot": 7, "cool": 8}
    assert scene.passes(55).round() == {}
    assert scene.passes(3).round() == {"a-new": "warm"}


@pytest.mark.parametrize("age", [0, 4, 60])
def test_a_replica_from_just_before_a_move_is_not_taken_for_its_replacement(age):
    scene = Scene({"hot": 9, "other": 9, "cool": 1, "warm": 2}).run(replica("a"), 2).passes(11)
    scene.run(replica("a-young", "other", meta={"creationTimestamp": build.stamp(scene.now - age)}), 2, 0)
    assert scene.round() == {"a": "cool"}
    scene.delete("a")
    scene.add(replica("a-new", "cool", meta={"creationTimestamp": build.stamp(scene.now - 4)}))  # by a slow clock
    (move,) = scene.cluster[Moves].recent[("default", "ReplicaSet", "a")]
    recalled = msgspec.json.decode(msgspec.json.encode(move), type=Move)
    assert [one.name for one in scene.cluster.replicas[move.workload] if recalled.may_have_made(one)] == ["a-new"]
    assert list(scene.moves()) == ["a-young"]


def test_pods_return_once_the_earlier_unit_has_had_room_for_a_while():
    pools = node("cheap", {"pool": "a"}), node("dear", {"pool": "b"}), policy(unit("a", 1), unit("b"))
    scene = Scene({"cheap": 1, "dear": 1}, *pools, returnToEarlierUnit={"enabled": True})
    scene.run(replica("a", "dear", labels={"app": "web"}), 1).run(replica("b", "dear", labels={"app": "web"}), 1)
    assert [scene.passes(1).round() for _ in range(11)] == [{}] * 10 + [{"a": "cheap"}]


def test_a_search_that_finds_nothing_pauses_after_every_try():
    world, tries = World(), []
    candidates = [Candidate(world.record(pod(f"p{index}")), None, (5, 0)) for index in range(20)]
    search = relieve(candidates, np.array([1, -np.inf]), lambda candidate, _: tries.append(candidate))
    assert [len(tries) for _ in search] == list(range(1, 21))


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 20)), max_size=7), st.integers(1, 50))
def test_the_choice_is_the_best_of_all_subsets(facts, excess):
    world = World()
    candidates = [
        Candidate(world.record(pod(f"p{index}", priority=priority)), None, (load, 0))
        for index, (priority, load) in enumerate(facts)
    ]

    def cost(some):
        return len(some), max((one.pod.priority for one in some), default=0)

    subsets = (some for size in range(len(facts) + 1) for some in combinations(candidates, size))
    best = min((some for some in subsets if sum(one.load[0] for one in some) >= excess), key=cost, default=())
    chosen = fewest(candidates, np.array([excess, -np.inf]))
    assert cost(chosen) == cost(best)
    assert not chosen or sum(one.load[0] for one in chosen) >= excess


def moves_of(manifest, *more, **options):
    return Scene({"hot": 9, "cool": 1}, *more, **options).run(manifest, 3).moves()


@pytest.mark.parametrize(
    "risky", [{"kind": "Job"}, {"kind": "SparkApplication"}, {"volumes": [{"emptyDir": {}}]}], ids=str
)
def test_a_pod_that_an_eviction_may_harm_must_opt_in(risky):
    assert moves_of(replica("a", **risky)) == {}
    assert moves_of(replica("a", labels={"scheduler-extender/evict": "true"}, **risky)) == {"a": "cool"}


def test_empty_dirs_can_be_opted_in_for_all_but_host_paths_cannot():
    assert moves_of(replica("a", volumes=[{"emptyDir": {}}]), evictEmptyDir=True) == {"a": "cool"}
    on_host = replica("a", labels={"scheduler-extender/evict": "true"}, volumes=[{"hostPath": {"path": "/"}}])
    assert moves_of(on_host, evictEmptyDir=True) == {}


def test_a_unit_that_repeats_the_selector_does_not_free_the_replacement_from_its_policy():
    web = {"app": "web"}
    assert moves_of(replica("a", labels=web), node("hot", {"pool": "a"}), policy(unit("a", podLabels=web))) == {}


def test_anti_affinity_is_kept_both_ways():
    web, db = {"app": "web"}, {"app": "db"}
    assert moves_of(replica("a", labels=web), pod("db", db, on="cool", affinity=build.keeps_apart(web))) == {}
    assert moves_of(replica("a", affinity=build.keeps_apart(db)), pod("db", db, on="cool")) == {}
    assert moves_of(replica("a", labels=web, affinity=build.keeps_apart(web))) == {"a": "cool"}


@pytest.mark.parametrize(("kind", "moved"), [("ReplicaSet", 0), ("StatefulSet", 1)])
def test_the_old_pod_bars_its_zone_unless_it_is_gone_before_the_new_one_is_made(kind, moved):
    web, zones = {"app": "web"}, [node(name, zone="x") for name in ("hot", "cool")]
    assert (
        len(moves_of(replica("a", kind=kind, labels=web, affinity=build.keeps_apart(web, build.ZONE)), *zones)) == moved
    )


@pytest.mark.parametrize(("zone", "moved"), [("x", 1), ("y", 0)])
def test_a_move_keeps_to_a_hard_spread(zone, moved):
    web = {"app": "web"}
    others = node("hot", zone="x"), node("cool", zone=zone), node("full", cpu=0, zone="y"), pod("b", web, on="full")
    spread = replica("a", labels=web, topologySpreadConstraints=build.spread_over(build.ZONE, web))
    assert len(moves_of(spread, *others)) == moved


@pytest.mark.parametrize(
    ("spec", "moved"),
    [
        ({"accessModes": ["ReadWriteMany"]}, 1),
        ({"accessModes": ["ReadWriteOnce"]}, 0),
        (
            {
                "accessModes": ["ReadWriteMany"],
                "nodeAffinity": {"required": {"nodeSelectorTerms": [build.is_in("kubernetes.io/hostname", "hot")]}},
            },
            0,
        ),
    ],
)
def test_a_move_keeps_within_reach_of_the_pods_volumes(spec, moved):
    scene = Scene({"hot": 9, "cool": 1}).run(replica("a", pvcs=["disk"]), 3)
    scene.sources["a"] += ({"disk": convert({"spec": spec}, objects.PersistentVolume)},)
    assert len(scene.moves()) == moved


def test_an_old_pending_replica_is_no_replacement():
    scene = Scene({"hot": 9, "cool": 1, "warm": 3}).run(replica("a"), 2)
    assert scene.moves() == {"a": "cool"}
    old, new = (
        replica(f"a-{age}", None, meta={"creationTimestamp": build.stamp(scene.now - age)}) for age in (3600, 0)
    )
    assert "hot" in scene.passing(old)
    scene.place(old)
    assert scene.passing(new) == ["cool", "warm"]


def test_a_replica_that_is_stuck_pending_delays_a_move_for_ten_minutes_only():
    scene = Scene({"hot": 9, "cool": 1}).run(replica("a"), 3).passes(11)
    scene.add(replica("a-new", None, meta={"creationTimestamp": build.stamp(scene.now)}, status={}))
    assert scene.round() == scene.passes(9).round() == {}
    assert scene.passes(2).round() == {"a": "cool"}


@pytest.mark.parametrize(
    ("cores", "grace_left", "moved"), [(3, 30, 0), (0.1, 30, 1), (3, 3 * 86400, 1), (3, -300, 1)], ids=str
)
def test_relief_waits_only_for_a_pod_whose_end_will_soon_cool_the_node(cores, grace_left, moved):
    scene = Scene({"hot": 9, "cool": 1}).run(replica("a"), 3).passes(11)
    scene.add(replica("b", cpu=cores, meta={"deletionTimestamp": build.stamp(scene.now + grace_left)}))
    assert len(scene.round()) == moved


@pytest.mark.parametrize(
    ("source", "pvcs", "requested", "moved"),
    [
        ("metrics-server", [], "1Gi", 1),
        ("metrics-server", ["disk"], "1Gi", 0),
        ("metrics-server", ["disk"], "60Gi", 1),
        ("prometheus", ["disk"], "1Gi", 1),
    ],
)
def test_page_cache_alone_causes_no_move(source, pvcs, requested, moved):
    scene = Scene({"hot": 1, "cool": 1}, highThresholds={"memory": 80}).run(replica("a"), 1)
    scene.sources["a"] = scene.sources["a"][0], (0, 30 * 2**30)
    scene.cluster.usage.source = source
    scene.add(pod("db", on="hot", pvcs=pvcs, memory=requested))
    for _ in range(11):
        scene.wait(60)
        scene.add(reading("hot", 1, "95Gi"), reading("cool", 1), build.pod_reading("db", 1, "60Gi"))
        scene.rebalancer.heat.observe(scene.now)
    assert len(scene.round()) == moved


@pytest.mark.parametrize(("in_own_zone", "in_other", "moved"), [(1, 2, 0), (2, 2, 1), (2, 4, 0)])
def test_heat_outweighs_even_zones_unless_one_is_left_bare_or_gets_a_majority(in_own_zone, in_other, moved):
    nodes = node("hot", zone="x"), node("cool", zone="y"), node("busy", zone="y"), node("third", zone="z")
    others = ["hot"] * (in_own_zone - 1) + ["busy"] * in_other + ["third"] * 2
    siblings = (replica(f"a-{index}", name) for index, name in enumerate(others))
    scene = Scene({"hot": 9, "cool": 1, "busy": 6.5, "third": 6.5}, *nodes, *siblings)
    assert len(scene.run(replica("a"), 3, 0).moves()) == moved


def returning(*manifests, **rebalance):
    pools = node("cheap", {"pool": "a"}, cpu=100), node("dear", {"pool": "b"}, cpu=100)
    units = policy(unit("a"), unit("b"), selector={})
    switch = {"returnToEarlierUnit": {"enabled": True, "roomFor": "0s"}}
    return Scene({"cheap": 1, "dear": 1}, *pools, units, *manifests, **switch, **rebalance)


@pytest.mark.parametrize("state", [{"kind": "StatefulSet"}, {"pvcs": ["disk"]}], ids=str)
@pytest.mark.parametrize("opts_in", [False, True])
def test_nothing_with_a_volume_or_a_fixed_name_moves_for_price_unless_it_opts_in(state, opts_in):
    scene = returning().run(
        replica("a", "dear", labels={"scheduler-extender/evict": "true"} if opts_in else {}, **state), 1
    )
    scene.sources["a"] += ({"disk": convert(build.volume("disk"), objects.PersistentVolume)},)
    assert len(scene.moves()) == opts_in


@pytest.mark.parametrize(
    ("strategy", "budget", "limit", "moved"),
    [
        ({}, None, {}, 5),
        ({"rollingUpdate": {"maxSurge": 8}}, 1, {}, 8),
        ({"rollingUpdate": {"maxSurge": 8}}, None, {"maxPerWorkload": 2}, 2),
        ({"rollingUpdate": {"maxSurge": 0}}, None, {}, 1),
        ({"type": "Recreate"}, 3, {}, 3),
    ],
)
def test_pods_return_at_the_pace_that_their_surge_or_their_budget_allows(strategy, budget, limit, moved):
    budgets = [build.budget("web", {"app": "web"}, budget)] if budget else []
    scene = returning(*budgets, **limit).deploy("web", ["dear"] * 20, deployment={"strategy": strategy})
    assert len(scene.moves()) == moved
    assert budget or scene.round() == {}  # those are still under way


def test_a_node_that_stays_hot_is_told_why():
    scene = Scene({"hot": 9, "cool": 1}).run(replica("a", volumes=[{"emptyDir": {}}]), 3)
    assert scene.moves() == {}
    assert scene.told["hot"].startswith("NodeStaysHot") and scene.told["hot"].count("default/a: uses an emptyDir")


@pytest.mark.parametrize(("kind", "moved"), [("ReplicaSet", 1), ("StatefulSet", 0)])
@pytest.mark.parametrize("on", ["away", None])
def test_a_stateful_set_with_a_replica_that_is_not_ready_would_not_replace_the_pod(kind, moved, on):
    scene = Scene({"hot": 9, "cool": 1}).run(replica("db-2", kind=kind), 3)
    scene.add(replica("db-0", on, kind=kind, status={}))
    assert len(scene.moves()) == moved


@pytest.mark.parametrize(
    ("said", "age", "moves"),
    [
        ({"karpenter.sh/do-not-disrupt": "4h"}, 3600, False),
        ({"karpenter.sh/do-not-disrupt": "4h"}, None, False),
        ({"karpenter.sh/do-not-disrupt": "4h"}, 4 * 3600, True),
        ({"karpenter.sh/do-not-disrupt": "a day"}, 4 * 3600, False),
        ({"karpenter.sh/do-not-disrupt": "false"}, 0, True),
        ({"cluster-autoscaler.kubernetes.io/safe-to-evict": "on-completion"}, 0, False),
    ],
)
def test_an_opt_out_may_be_for_a_time_or_until_the_pod_ends(said, age, moves):
    scene = Scene({"hot": 8, "cool": 1})
    status = READY | ({} if age is None else {"startTime": build.stamp(scene.now - age)})
    assert bool(scene.run(replica("web", meta={"annotations": said}, status=status), 2).moves()) == moves
