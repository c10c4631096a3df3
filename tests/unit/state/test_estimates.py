"""What a pod asks for, what it is taken to use, and how large a node is."""

import pytest

from extender.kube.objects import Taint, Toleration
from tests.support.build import node, owned_by, pod, pod_reading, policy, pool, reading, stamp, unit, virtual_node
from tests.support.world import START, World

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
RAW = "node.koordinator.sh/raw-allocatable"
MIB = 2**20


def replica(name, revision="v1", **options):
    return pod(name, {"pod-template-hash": revision}, meta=owned_by("ReplicaSet", f"web-{revision}"), **options)


def estimate(world, one):
    return world.decide(one).context.load


def sized(**resources):
    return pod("p", {"app": "web"}, containers=[{"name": "main", "resources": resources}])


def test_a_pod_is_estimated_from_the_ready_replicas_of_any_revision():
    old = replica("a", on="n", status=READY), replica("b", on="n", status=READY), replica("crashing", on="n")
    world = World(
        node("n"), *old, pod_reading("a", 1, "100Mi"), pod_reading("b", 2, "300Mi"), pod_reading("crashing", 0)
    )
    assert estimate(world, replica("new", "v2")) == (1500, 200 * MIB)
    assert estimate(world, replica("larger", "v2", cpu=40))[0] == 4000
    assert estimate(world, pod("stranger"))[0] == 85
    for name in ("a", "b"):
        world.delete(name)
    world.wait(3599)
    assert estimate(world, replica("new", "v2"))[0] == 1500
    world.wait(1)
    assert estimate(world, replica("new", "v2"))[0] == 85


@pytest.mark.parametrize("age", [200, 20], ids=["expired", "of an earlier pod of that name"])
def test_an_old_pod_reading_teaches_nothing(age):
    old = replica("a", on="n", status=READY)
    old["metadata"]["creationTimestamp"] = stamp(START - (10 if age == 20 else 999))
    assert estimate(World(node("n"), old, pod_reading("a", 3, at=START - age)), replica("new"))[0] == 85


def test_a_claim_is_taken_off_at_the_estimate_that_it_was_made_with():
    world = World(node("n"), replica("a", on="n", status=READY))
    world.filter(replica("new"))
    world.add(pod_reading("a", "333333333n"))
    world.delete("new")
    assert not world.cluster.reservations.held.load.any()


@pytest.mark.parametrize(("is_measured", "seen"), [(True, [1000] * 6), (False, [5000, 5000, 4000, 3000, 2000, 1000])])
def test_a_departed_pod_leaves_its_nodes_window_at_once_if_it_was_measured(is_measured, seen):
    world = World(node("n"), pod("old", on="n"), load={"window": "1m"})
    for _ in range(3):
        world.wait(15)
        world.add(reading("n", 5))
    world.add(*[pod_reading("old", 4)] * is_measured)
    world.wait(16)
    world.delete("old")
    loads = [world.cluster.usage.measured[1, 0]]
    world.add(reading("n", 5, at=world.now - 1))  # taken before it left, and delivered after
    for _ in range(5):
        loads.append(world.cluster.usage.measured[1, 0])
        world.wait(15)
        world.add(reading("n", 1))
    assert loads == seen


def test_a_pod_that_left_in_a_spike_does_not_take_the_rest_of_the_load_with_it():
    world = World(node("n"), pod("old", on="n"))
    for cores in (5, 5, 5, 5, 10):
        world.wait(15)
        world.add(reading("n", cores))
    world.add(pod_reading("old", 5))
    world.delete("old")
    assert world.cluster.usage.measured[1, 0] == 5000


def test_a_measure_from_long_ago_is_not_taken_out():
    world = World(node("n"), pod("old", on="n"), pod_reading("old", 8))
    world.wait(7200)
    world.add(reading("n", 9))
    world.delete("old")
    assert world.cluster.usage.measured[1, 0] == 9000


@pytest.mark.parametrize(("sibling", "expected"), [("10m", 1700), (3, 3000)])
def test_a_jobs_pods_only_ever_learn_that_they_need_more(sibling, expected):
    job = {"meta": owned_by("Job", "batch"), "cpu": 2}
    world = World(node("n"), pod("first", on="n", status=READY, **job), pod_reading("first", sibling))
    assert estimate(world, pod("second", **job))[0] == expected


def test_a_sidecars_limit_does_not_bound_the_pod():
    sidecar = {"restartPolicy": "Always", "resources": {"limits": {"cpu": "100m"}}}
    assert estimate(World(), pod("p", cpu=8, initContainers=[sidecar]))[0] == 8100


@pytest.mark.parametrize("name", ["kubernetes.io/batch-{}", "kubernetes.io/mid-{}", "alibabacloud.com/reclaimed-{}"])
def test_overcommitted_resources_are_real_load(name):
    spare = sized(limits={name.format("cpu"): "4k", name.format("memory"): "100Mi"})
    assert (estimate(World(), spare), World().record(spare).resources.assumed) == ((3400, 70 * MIB), (4000, 100 * MIB))


@pytest.mark.parametrize(
    "resources",
    [
        {"requests": {"cpu": "100m"}, "limits": {"cpu": "10"}},
        {"requests": {"cpu": "100m"}, "limits": {"cpu": "1e102"}},
        {"requests": {"cpu": "9"}},
    ],
)
def test_a_pods_own_estimate_never_rules_out_an_idle_node(resources):
    units = policy(unit("a"), {"resource": "eci"})
    world = World(*pool("a", 2), virtual_node(), units, load={"thresholds": {"cpu": 65}})
    world.add(reading("a-0", 0.5), reading("a-1", 5))
    assert world.filter(sized(**resources)) == ["a-0"]
    world.delete("p")
    assert not world.cluster.reservations.held.load.any()


def test_shares_are_of_real_cores():
    amplified = node("amplified", cpu=20, annotations={RAW: '{"cpu":"10"}'})
    world = World(amplified, node("plain"), reading("amplified", 10), reading("plain", 6))
    assert world.passing(pod("p")) == ["plain", "amplified"]
    world.add(node("amplified", cpu=20, annotations={RAW: '{"cpu":"ten"}'}))
    assert world.passing(pod("p")) == ["amplified", "plain"]
    assert RAW in world.cluster.problems["Node", "amplified"]


@pytest.mark.parametrize(
    ("allocatable", "capacity", "raw", "cores"), [(7, 8, None, 8), (14, 8, 7, 8), (14, 16, 7, 8), (7, None, None, 7)]
)
def test_a_share_from_prometheus_is_of_the_whole_machine(allocatable, capacity, raw, cores):
    one = node("n", cpu=allocatable, annotations={RAW: f'{{"cpu":"{raw}"}}'} if raw else {})
    one["status"]["capacity"] = {"cpu": str(capacity)} if capacity else {}
    assert World(one).cluster.nodes.machine_size[1, 0] == cores * 1000


@pytest.mark.parametrize(
    ("wanted", "allocated", "running", "reason", "counted"),
    [(8, 1, 1, "Infeasible", 1), (8, 1, 1, "Deferred", 8), (1, 1, 4, "", 4), (1, 3, 2, "Infeasible", 3)],
)
def test_a_resize_counts_as_in_kube_scheduler(wanted, allocated, running, reason, counted):
    container = {"name": "main", "allocatedResources": {"cpu": allocated}, "resources": {"requests": {"cpu": running}}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    status = {"containerStatuses": [container], "conditions": conditions}
    assert (
        World(node("n"), pod("p", cpu=wanted, on="n", status=status)).cluster.nodes.requested["cpu"][1]
        == counted * 1000
    )


def test_a_limit_on_the_whole_pod_is_its_request_only_where_the_containers_state_none():
    one = sized(requests={"cpu": "1"})
    one["spec"]["resources"] = {"limits": {"cpu": "4", "memory": "1Mi"}}
    assert World().record(one).resources.requests == {"cpu": 1000, "memory": MIB, "pods": 1}


@pytest.mark.parametrize(
    ("operator", "value", "tainted", "tolerates"),
    [
        ("Gt", "950", "990", True),
        ("Gt", "950", "950", False),
        ("Lt", "950", "-3", True),
        ("Lt", "950", "990", False),
        ("Gt", "950", "0990", False),
        ("Gt", "x", "x", False),
        ("", "x", "x", True),
        ("Unknown", "x", "x", False),
    ],
)
def test_tolerations(operator, value, tainted, tolerates):
    assert Toleration("sla", operator, value).tolerates(Taint("sla", tainted, "NoSchedule")) == tolerates
