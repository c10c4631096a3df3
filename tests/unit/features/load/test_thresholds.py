import math

import numpy as np
import pytest

from extender.features.load.thresholds import HOT, MAYBE_HOT
from tests.support.build import node, owned_by, pod, pods, policy, pool, reading, stamp, unit
from tests.support.world import START, World

THRESHOLD = {"thresholds": {"cpu": 70}}
ANNOTATION = "scheduling.koordinator.sh/usage-thresholds"
MIB = 2**20


def containers(*resources):
    return [{"resources": one} for one in resources]


@pytest.mark.parametrize(
    ("spec", "estimate"),
    [
        ({"containers": containers({})}, (250, 200 * MIB)),
        ({"containers": containers({"requests": {"cpu": "1", "memory": "100Mi"}})}, (850, 70 * MIB)),
        ({"containers": containers({"requests": {"cpu": "1"}, "limits": {"cpu": "4"}})}, (3400, 200 * MIB)),
        ({"containers": containers({"requests": {"cpu": "4"}}, {"limits": {"cpu": "1"}})}, (5000, 200 * MIB)),
        ({"initContainers": containers({"requests": {"cpu": "2"}})}, (1700, 0.7 * MIB)),
        (
            {"initContainers": [{"restartPolicy": "Always", "resources": {"requests": {"cpu": "900m"}}}]},
            (850, 0.7 * MIB),
        ),
        ({"overhead": {"cpu": "100m"}}, (170, 0.7 * MIB)),
        ({"resources": {"requests": {"cpu": "2"}}}, (1700, 0.7 * MIB)),
    ],
)
def test_the_estimate_is_koordinators(spec, estimate):
    assert World().record(pod("p", **spec)).resources.estimate == pytest.approx(estimate, abs=0.5)


def test_real_usage_outranks_requests():
    world = World(node("requested"), node("busy"), pod("old", cpu=9, on="requested"))
    world.add(reading("requested", 1), reading("busy", 6))
    assert world.passing(pod("p")) == ["requested", "busy"]


def test_a_burst_spreads_even_before_any_pod_is_bound():
    world = World(*pool("a", 4), *(reading(f"a-{index}", 1 + index / 10) for index in range(4)))
    firsts = [world.filter(one)[0] for one in pods("p", 12, cpu=1)]
    assert {firsts.count(name) for name in set(firsts)} == {3}


def test_an_estimate_fades_as_readings_cover_the_pod():
    world = World(node("n"), load={"window": "1m", "pollInterval": "15s"})
    seen = []
    for step in range(9):
        if step == 4:
            world.place(pod("p", cpu=4))
        world.wait(15)
        world.add(reading("n", 1 if step < 4 else 3, at=world.now))
        seen.append((world.cluster.usage.measured[1, 0], world.cluster.usage.unreported[1, 0]))
    assert seen[3:] == [(1000, 0), (1500, 2550), (2000, 1700), (2500, 850), (3000, 0), (3000, 0)]


@pytest.mark.parametrize(("aggregation", "cores"), [("avg", 5.5), ("p50", 5), ("p90", 9), ("p95", 10), ("p99", 10)])
def test_readings_aggregate_over_the_window(aggregation, cores):
    world = World(node("n"), reading("n", 99, at=START - 600), load={"aggregation": aggregation})
    for used in (3, 10, 1, 5, 7, 2, 9, 4, 8, 6):
        world.wait(15)
        world.add(reading("n", used, at=world.now), reading("n", used, at=world.now))
    assert world.cluster.usage.measured[1, 0] == cores * 1000


def test_a_frozen_reading_admits_two_pods_of_four_percent():
    world = World(node("warm"), node("cool", cpu=1000), reading("warm", 6), reading("cool", 0), load=THRESHOLD)
    landed = 0
    for one in pods("p", 10, cpu="471m"):
        if "warm" in world.filter(one):
            world.bind(one, "warm")
            landed += 1
    assert landed == 2


def test_thresholds_relax_only_when_they_alone_refuse_every_node():
    world = World(node("hot"), node("hotter"), node("cool", ips=1), load=THRESHOLD)
    world.add(reading("hot", 8), reading("hotter", 9), reading("cool", 1))
    assert world.passing(pod("p")) == ["cool"]
    world.place(pod("p"))
    assert world.passing(pod("q")) == ["hot", "hotter"]


def test_a_hot_unit_is_skipped_unless_all_are_hot():
    world = World(*pool("a", 1), *pool("b", 1), policy(unit("a"), unit("b")), load=THRESHOLD)
    world.add(reading("a-0", 9), reading("b-0", 1))
    assert world.passing(pod("p", {"app": "web"})) == ["b-0"]
    world.wait(600)
    world.add(reading("a-0", 9), reading("b-0", 8))
    assert world.passing(pod("p", {"app": "web"})) == ["a-0"]


def test_a_daemonset_pod_is_admitted_at_99_percent():
    world = World(node("hot"), node("cool"), reading("hot", 9.9), reading("cool", 1), load=THRESHOLD)
    assert "hot" in world.passing(pod("p", meta=owned_by("DaemonSet", "agent")))


@pytest.mark.parametrize(
    ("annotation", "passes", "is_reported"),
    [
        ('{"usageThresholds":{"cpu":90}}', True, False),
        ('{"usageThresholds":{"memory":50}}', True, False),
        ('{"usageThresholds":{"cpu":90,"memory":5}}', False, False),
        ('{"prodUsageThresholds":{"cpu":90}}', False, False),
        ('{"usageThresholds":', False, True),
        ('{"usageThresholds":{"cpu":"high"}}', False, True),
    ],
)
def test_a_nodes_own_thresholds_replace_the_global_ones(annotation, passes, is_reported):
    world = World(node("n", annotations={ANNOTATION: annotation}), node("cool"), load=THRESHOLD)
    world.add(reading("n", 8), reading("cool", 1))
    assert ("n" in world.passing(pod("p")), bool(world.cluster.problems)) == (passes, is_reported)


def test_an_expired_reading_blocks_nothing_and_requests_stand_in():
    world = World(node("dead-agent"), node("requested"), pod("old", cpu=8, on="requested"), load=THRESHOLD)
    world.add(reading("dead-agent", 9.9), reading("requested", 1))
    assert world.passing(pod("p")) == ["requested"]
    world.wait(180)
    assert world.passing(pod("p")) == ["dead-agent", "requested"]


def test_a_pod_that_started_late_is_estimated_from_its_start():
    started = {"containerStatuses": [{"state": {"running": {"startedAt": stamp(START + 5)}}}]}
    world = World(node("n"), pod("p", cpu=1, on="n", meta={"creationTimestamp": stamp(START - 900)}, status=started))
    world.add(reading("n", 0))
    assert world.cluster.usage.unreported[1, 0] == 850


def test_scores_are_whole_numbers_from_0_to_10_whatever_the_readings():
    world = World(node("missing"), node("nan"), node("over"), node("empty", cpu=0, memory="0"), node("idle"))
    world.add(reading("over", 5000), reading("empty", 1), reading("idle", 0, "0"))
    row = np.array([world.cluster.nodes.row_of["nan"]])
    world.cluster.usage.record(row, np.array([START]), np.array([START]), np.array([[math.nan, math.inf]]))
    scores = world.scores(pod("p"), ["missing", "nan", "over", "empty", "idle", "unknown"])
    assert all(score in range(11) for score in scores.values())
    assert scores["idle"] == scores["nan"] == 10 > scores["over"]


@pytest.mark.parametrize(("cores", "status"), [(6.19, None), (6.21, HOT)])
def test_load_is_rounded_to_a_whole_percent_before_it_meets_the_threshold(cores, status):
    world = World(node("n"), node("cool"), reading("n", cores), reading("cool", 0), load=THRESHOLD)
    assert world.statuses(pod("p", cpu=1)) == {"n": status, "cool": None}


def test_a_node_that_an_undecided_pod_may_yet_fill_is_passed_over():
    world = World(node("warm"), node("cool"), reading("warm", 6), reading("cool", 0), load=THRESHOLD)
    assert world.filter(pod("first", cpu=1)) == ["cool", "warm"]
    assert world.statuses(pod("second", cpu=1)) == {"warm": MAYBE_HOT, "cool": None}


def test_the_load_shown_includes_new_pods_reservations_and_the_pod_itself():
    world = World(node("n"), reading("n", 5), load=THRESHOLD)
    world.place(pod("new", cpu=1))
    world.filter(pod("reserved", cpu=1))
    assert world.decide(pod("p", cpu=2)).explain(HOT, 1).figures == "cpu 84% with the pod, limit 70%"
