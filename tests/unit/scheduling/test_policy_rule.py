import asyncio

import pytest

from extender.features.resource_policy import marks
from extender.features.resource_policy.unit_labels import UnitLabels
from extender.runtime.events import Events
from extender.scheduling.placer import NoRoom
from extender.scheduling.units import LATER_UNIT, MISSING_LABEL
from tests.support import build
from tests.support.build import CLASS, COST, node, owned_by, pod, pods, policy, pool, stamp, unit
from tests.support.world import START, World

WEB = {"app": "web"}
TERMINATING = {"deletionTimestamp": stamp(START)}
WAIT_LABEL = {"k8s.aliyun.com/resource-policy-wait-for-ecs-scaling": "true"}


def world_with(*units, more=(), config=None, **spec):
    nodes = *pool("a", 1), *pool("b", 1), *pool("other", 1), build.virtual_node()
    return World(*nodes, policy(*units, **spec), *more, **config or {})


def correction(cluster, one):
    return asyncio.run(marks.PodMarks(cluster, UnitLabels(None, Events(None)), None).correction(one.uid))


def scheduled(at):
    return {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(at)}]}


def test_units_fill_in_order_and_then_pods_stay_pending():
    world = world_with(unit("other", 0), unit("a", 2), unit("b", 1))
    assert [world.place(one) for one in pods("p", 4, WEB)] == ["a-0", "a-0", "b-0", None]
    assert len(world.passing(pod("unselected"))) == 4
    assert len(world.passing(pod("elsewhere", WEB, meta={"namespace": "other"}))) == 4


@pytest.mark.parametrize(("resource", "count"), [("ecs", 3), ("elastic", 3), ("eci", 1), ("acs", 1), (None, 4)])
def test_resource_picks_the_kind_of_node(resource, count):
    passing = world_with({"resource": resource}).passing(pod("p", WEB))
    assert (len(passing), "virtual" in passing) == (count, count != 3)


def test_max_resources_counts_bound_pods_and_claims():
    world = world_with(unit("a", maxResources={"cpu": 3}), unit("b"), more=[pod("old", WEB, cpu=1, on="a-0")])
    assert world.filter(pod("claims", WEB, cpu=1)) == ["a-0"]
    assert world.passing(pod("big", WEB, cpu="1001m")) == ["b-0"]
    assert world.passing(pod("exact", WEB, cpu=1)) == ["a-0"]


def test_overlapping_units_each_take_their_own_cap():
    assert world_with(unit("a", 2), unit("a", 3)).place_all(pods("p", 7, WEB)) == {"a-0": 5, None: 2}
    world = world_with(unit("a", 2), {"max": 3}, more=pods("old", 4, WEB, on="a-0"))
    assert world.place_all(pods("p", 3, WEB))[None] == 2


@pytest.mark.parametrize("marks", ["podLabels", "podAnnotations"])
def test_only_pods_that_carry_the_units_marks_count(marks):
    carrier = {"labels": WEB | {"k": "v"}} if marks == "podLabels" else {"annotations": {"k": "v"}}
    old = [pod("plain", WEB, on="a-0"), pod("carrier", WEB, on="a-0", meta=carrier)]
    world = world_with(unit("a", 2, **{marks: {"k": "v"}}), unit("b"), more=old)
    assert world.place_all(pods("p", 2, WEB)) == {"a-0": 1, "b-0": 1}
    assert correction(world.cluster, world.cluster.pods["default/plain"]).body["metadata"]["annotations"][COST] == "100"


def test_a_pod_bound_just_before_a_restart_counts_and_gets_its_labels():
    old = [pod("fresh", WEB, on="a-0", status=scheduled(START - 5))]
    world = world_with(unit("a", 1, podLabels={"k": "v"} | WAIT_LABEL), unit("b"), more=old)
    assert world.passing(pod("p", WEB)) == ["b-0"]
    assert correction(world.cluster, world.cluster.pods["default/fresh"]).body["metadata"]["labels"] == {"k": "v"}


def test_match_label_keys_give_each_group_its_own_caps():
    world = world_with(unit("a", 1), unit("b"), matchLabelKeys=["rev"])
    assert [world.place(pod(f"p{i}", WEB | {"rev": rev})) for i, rev in enumerate("112")] == ["a-0", "b-0", "a-0"]
    assert set(world.statuses(pod("p", WEB)).values()) == {MISSING_LABEL}


@pytest.mark.parametrize(
    ("spec", "old", "place"),
    [
        ({}, {"meta": TERMINATING}, "a-0"),
        ({"ignoreTerminatingPod": False}, {"meta": TERMINATING}, "b-0"),
        ({}, {"status": scheduled(START - 100)}, "b-0"),
        ({"ignorePreviousPod": True}, {"status": scheduled(START - 100)}, "a-0"),
        ({"ignorePreviousPod": True}, {"status": scheduled(START - 10)}, "b-0"),
        ({}, {"status": {"phase": "Failed"}}, "a-0"),
    ],
)
def test_which_pods_a_cap_skips(spec, old, place):
    created = {"creationTimestamp": stamp(START - 50)}
    world = world_with(unit("a", 1), unit("b"), meta=created, more=[pod("old", WEB, on="a-0", **old)], **spec)
    assert world.passing(pod("p", WEB)) == [place]


@pytest.mark.parametrize(
    ("when", "first", "age", "moves_on"),
    [
        ("LackResourceOrExceedMax", unit("a", 5), 0, True),
        ("ExceedMax", unit("a"), 0, True),
        ("ExceedMax", unit("a", 5), 9999, False),
        ("ExceedMax", unit("a", 0), 0, True),
        ("ExceedMax", unit("a", maxResources={"cpu": 1}), 0, False),
        ("ExceedMax", unit("a", maxResources={"cpu": "50m"}), 0, True),
        ("TimeoutOrExceedMax", unit("a", 5), 899, False),
        ("TimeoutOrExceedMax", unit("a", 5), 900, True),
        ("TimeoutOrExceedMax", unit("a"), 0, True),
        ("TimeoutOrExceedMax", unit("a", podLabels=WAIT_LABEL), 0, False),
        ("TimeoutOrExceedMax", unit("a", resource="elastic"), 0, False),
        ("TimeoutOrExceedMax", {"resource": "acs", "max": 5}, 0, True),
        ("LackResourceAndNoTerminating", unit("a"), 0, True),
    ],
)
def test_when_a_pod_leaves_a_unit_in_which_nothing_fits(when, first, age, moves_on):
    world = world_with(first, unit("b"), whenTryNextUnits={"policy": when})
    waiting = pod("p", WEB, meta={"creationTimestamp": stamp(START - age)})
    assert world.statuses(waiting, ["b-0"]) == {"b-0": None if moves_on else LATER_UNIT}


def test_the_most_specific_selector_wins_and_then_the_oldest():
    def dated(name, place, age, selector):
        return policy(unit(place), name=name, selector=selector, meta={"creationTimestamp": stamp(START - age)})

    world = World(*pool("a", 1), *pool("b", 1), *pool("c", 1), dated("all", "a", 99, {}), dated("new", "b", 1, WEB))
    assert world.passing(pod("p", WEB)) == ["b-0"]
    world.add(dated("old", "c", 50, WEB))
    assert (world.passing(pod("p", WEB)), world.passing(pod("q"))) == (["c-0"], ["a-0"])


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ({"units": []}, "units: "),
        ({"units": [{"max": -1}]}, "units[0].max: "),
        ({"units": [{"maxResources": {"cpu": "x"}}]}, "units[0]: maxResources.cpu: "),
        ({"units": [{"podLabels": {"app": "other"}}]}, "would change how pods are selected"),
        ({"selector": {"matchLabels": WEB}}, "no matchLabels around them"),
        ({"whenTryNextUnits": {"timeout": "soon"}}, "whenTryNextUnits.timeout: "),
    ],
)
def test_a_broken_policy_is_reported_and_affects_only_itself(spec, fault):
    broken = policy(unit("a"), name="broken")
    broken["spec"] |= spec
    world = world_with(unit("b"), selector={"app": "db"}, more=[broken])
    assert fault in world.cluster.problems["ResourcePolicy", "default/broken"]
    assert (len(world.passing(pod("p", WEB))), world.passing(pod("q", {"app": "db"}))) == (4, ["b-0"])


def test_an_edit_keeps_open_claims_counted():
    world = world_with(unit("a", 5), unit("b"))
    world.filter(pod("claims", WEB))
    world.add(policy(unit("a", 1, podLabels={"k": "v"}), unit("b")))
    assert world.passing(pod("p", WEB)) == ["b-0"]


def test_pods_follow_their_node_into_another_unit():
    world = World(node("n", {"pool": "a"}), policy(unit("a"), unit("b")), pod("old", WEB, on="n"))
    for labels, members in (({"pool": "a", "other": "x"}, [1, 0]), ({"pool": "b"}, [0, 1]), ({}, [0, 0])):
        world.add(node("n", labels))
        assert list(map(len, world.cluster.policies.valid["default/web"].members)) == members


@pytest.mark.parametrize("change", [None, {"selector": {"app": "other"}}])
def test_a_pod_with_no_seat_loses_our_marks_with_its_policy(change):
    world = World(node("n", {"pool": "a"}), policy(unit("a")))
    world.place(pod("old", WEB))
    world.add(policy(unit("a", podLabels={"tier": "new"})))
    corrections = []
    world.cluster.assigned.subscribe(lambda one: corrections.append(correction(world.cluster, one)))
    if change:
        world.add(policy(unit("a"), **change))
    else:
        world.cluster.remove_policy("default/web", world.now)
    assert set(corrections[0].body["metadata"]["annotations"].values()) == {None}


def test_bind_checks_the_cap_once_more():
    world = world_with(unit("a", 1))
    assert world.filter(pod("p", WEB)) == ["a-0"]
    world.add(pod("bypassed-us", WEB, on="a-0"))
    with pytest.raises(NoRoom, match="at its cap"):
        world.bind(pod("p", WEB), "a-0")


def test_claims_that_may_leave_room_never_push_a_pod_to_a_later_unit():
    world = World(*pool("a", 2, ips=1), *pool("b", 1), policy(unit("a"), unit("b")))
    world.filter(pod("first", WEB))
    assert world.filter(pod("second", WEB)) == []
    assert world.preempt(pod("second", WEB), {"b-0": []}) == []


def test_a_pod_left_unstarted_marks_its_class_out_of_stock_for_a_while():
    stuck = pod("stuck", WEB | {CLASS: "gpu"}, on="virtual", status=scheduled(START))
    world = world_with({"resource": "acs", "podLabels": {CLASS: "gpu"}}, {"resource": "acs"}, more=[stuck])
    positions = []
    for seconds in (299, 1, 299, 1):
        world.wait(seconds)
        positions.append(world.decide(pod("p", WEB)).choice.unit.position)
    assert positions == [0, 1, 1, 0]


def test_a_pod_that_ran_and_then_failed_says_nothing_about_stock():
    ran = {"phase": "Failed", "containerStatuses": [{"state": {"terminated": {"startedAt": stamp(START)}}}]}
    world = world_with(
        {"resource": "eci"}, more=[pod("job", WEB, on="virtual"), pod("job", WEB, on="virtual", status=ran)]
    )
    assert world.passing(pod("p", WEB)) == ["virtual"]


def test_a_stuck_rollout_borrows_one_seat_and_a_plain_scale_out_none():
    def replica(name, revision, **more):
        meta = owned_by("ReplicaSet", f"web-{revision}") | {"creationTimestamp": stamp(START)}
        return pod(name, WEB | {"pod-template-hash": revision}, meta=meta, **more)

    world = world_with(unit("a", 2), more=[replica(f"old-{i}", "v1", on="a-0") for i in range(2)])
    assert world.place(replica("new-0", "v2")) is None
    world.wait(5)
    assert world.place(replica("more", "v1")) is None
    assert [world.place(replica(f"new-{i}", "v2")) for i in range(2)] == ["a-0", None]


def test_a_pod_that_borrows_a_seat_still_keeps_to_the_thresholds():
    def replica(name, revision, **more):
        meta = owned_by("ReplicaSet", f"web-{revision}") | {"creationTimestamp": stamp(START - 60)}
        return pod(name, WEB | {"pod-template-hash": revision}, meta=meta, **more)

    world = World(*pool("a", 2), policy(unit("a", 1)), replica("old", "v1", on="a-0"), load={"thresholds": {"cpu": 70}})
    world.add(build.reading("a-0", 9.5), build.reading("a-1", 1))
    assert world.passing(replica("new", "v2")) == ["a-1"]
    assert world.scores(replica("new", "v2")) == {"a-0": 0, "a-1": 10}


def test_prioritize_and_preempt_give_nothing_to_a_later_unit_while_the_pod_waits():
    world = world_with(unit("a", 5), unit("b"), whenTryNextUnits={"policy": "ExceedMax"}, more=[pod("x", on="b-0")])
    assert world.scores(pod("p", WEB), ["b-0"]) == {"b-0": 0}
    assert world.preempt(pod("p", WEB), {"b-0": ["x"]}) == []


def test_a_pod_whose_binding_is_in_doubt_gets_no_node_and_keeps_its_claim():
    world = world_with(unit("a", 1), unit("b"))
    reservation = world.placer.reserve(world.record(pod("p", WEB)), "a-0", world.now)
    assert world.filter(pod("p", WEB)) == world.preempt(pod("p", WEB), {"b-0": []}) == []
    assert list(world.cluster.reservations.open.values()) == [reservation]


def test_preemption_counts_what_the_victims_would_free():
    nodes = node("a-0", {"pool": "a"}), node("b-full", {"pool": "b"}, ips=1), node("b-host", {"pool": "b"}, ips=0)
    old = (
        pod("member", WEB, on="a-0"),
        pod("x", on="a-0"),
        pod("y", on="b-full"),
        pod("z", on="b-host", hostNetwork=True),
    )
    world = World(*nodes, policy(unit("a", 1), unit("b")), *old)
    assert world.preempt(pod("p", WEB), {"a-0": ["x"], "b-full": ["y"], "b-host": ["z"]}) == ["b-full"]
    assert world.preempt(pod("p", WEB), {"b-full": ["y"], "a-0": ["member"]}) == ["a-0"]


@pytest.mark.parametrize("key", ["container.apparmor.security.beta.kubernetes.io/app", "kubernetes.io/config.mirror"])
def test_an_annotation_that_could_fail_every_later_write_to_the_pod_is_left_out(key):
    cluster = World(policy(unit("a", podAnnotations={key: "x", "note": "y"}))).cluster
    assert cluster.policies.valid["default/web"].spec.units[0].annotations == {"note": "y"}
    assert f"{key} is left out" in cluster.problems["ResourcePolicy", "default/web"]
