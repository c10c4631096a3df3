"""Limits hold when a watch is late, a leader changes, or a binding is slow."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.build import COST, node, pod, pods, policy, pool, unit
from tests.support.processes import status_of, until
from tests.support.volumes import awaiting_volumes, provision_volumes, selected_nodes

WEB = {"app": "web"}
WITHOUT_BIND = "filter", "prioritize"
LEASE = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "followed"}}


def held_by(host, seconds=600):
    return {"spec": {"holderIdentity": f"{host}_1234", "leaseDurationSeconds": seconds}}


def follower(rig, host, kubeconfig):
    return rig.extender("--follow-lease=default/followed", f"--hostname={host}", kubeconfig=kubeconfig)


@pytest.mark.parametrize("verbs", [None, WITHOUT_BIND], ids=["all verbs", "without bind"])
def test_a_node_that_our_watch_has_not_shown_is_not_unlimited(plane, rig, verbs):
    relay = rig.relay()
    rig.scheduler(rig.extender(kubeconfig=relay.kubeconfig), verbs=verbs)
    plane.create(node("old", ips=1), pod("first"))
    rig.expect(old=1)
    relay.events_late_by["nodes"] = 3
    plane.create(node("new", ips=5))
    plane.create(*pods("p", 20))
    rig.expect(old=1, new=5, refused=15, seconds=20)


@pytest.mark.parametrize("has_lease", [True, False], ids=["lease", "no lease"])
def test_a_standby_with_a_silent_watch_catches_up_before_it_places_a_pod(plane, rig, has_lease):
    relay = rig.relay()
    plane.create(*pool("a", 1, ips=5), *pool("b", 1), policy(unit("b", 10)), LEASE | held_by("leader"))
    standby = follower(rig, "standby", relay.kubeconfig) if has_lease else rig.extender(kubeconfig=relay.kubeconfig)
    relay.silences_watches = True
    plane.create(*pods("old-a", 5, on="a-0"), *pods("old-b", 10, WEB, on="b-0"))
    time.sleep(0.5)
    relay.silences_watches = False
    plane.create(*pods("new-a", 5, nodeSelector={"pool": "a"}), *pods("new-b", 10, WEB))
    plane.patch(LEASE, held_by("standby"))
    rig.scheduler(standby)
    assert rig.settled("new") == {"refused": 15}


def test_a_leader_that_was_paused_past_its_lease_binds_nothing(plane, rig):
    plane.create(node("a"), LEASE | held_by("old", seconds=5))
    (created,) = plane.create(pod("p"))
    old = follower(rig, "old", plane.kubeconfig)
    plane.patch(LEASE, held_by("old", seconds=4))
    assert old.post("filter", {"Pod": created, "NodeNames": ["a"]}).json()["NodeNames"] == ["a"]
    binding = {"PodName": "p", "PodNamespace": "default", "PodUID": created["metadata"]["uid"], "Node": "a"}
    with ThreadPoolExecutor() as threads, old.paused():
        answer = threads.submit(old.post, "bind", binding)
        time.sleep(4)
        plane.patch(LEASE, held_by("new"))
    assert "last seen with new_1234" in answer.result().json()["Error"]
    assert rig.nodes() == {"waiting": 1}


def test_a_binding_that_the_last_leader_sent_cannot_land_after_a_takeover(plane, rig):
    relay = rig.relay()
    relay.holds_bindings = True
    plane.create(node("a", ips=1), LEASE | held_by("old"), pod("late"))
    old, new = follower(rig, "old", relay.kubeconfig), follower(rig, "new", plane.kubeconfig)
    with rig.scheduler(old):
        until(lambda: any(path.endswith("/binding") for _, path in relay.calls))
    old.kill()
    plane.patch(LEASE, held_by("new"))
    (created,) = plane.create(pod("next"))
    assert new.post("filter", {"Pod": created, "NodeNames": ["a"]}).json()["NodeNames"] == ["a"]
    binding = {"PodName": "next", "PodNamespace": "default", "PodUID": created["metadata"]["uid"], "Node": "a"}
    assert new.post("bind", binding).json() == {"Error": ""}
    relay.holds_bindings = False
    time.sleep(1)
    assert rig.nodes() == {"a": 1, "waiting": 1}


def test_a_binding_that_arrives_late_keeps_its_ip_and_its_seat(plane, rig):
    relay = rig.relay()
    relay.holds_bindings = True
    plane.create(*pool("a", 1, ips=1), *pool("b", 1), policy(unit("b", 2, podLabels={"tier": "b"})))
    rig.scheduler(rig.extender(kubeconfig=relay.kubeconfig))
    plane.create(pod("late-a", nodeSelector={"pool": "a"}), *pods("late-b", 2, WEB))
    until(lambda: sum(path.endswith("/binding") for _, path in relay.calls) == 3)
    time.sleep(8.5)
    plane.create(pod("next-a", nodeSelector={"pool": "a"}), *pods("next-b", 2, WEB))
    time.sleep(2)
    relay.holds_bindings = False
    rig.expect(a=1, b=2, refused=3, seconds=20)


def test_a_binding_with_no_answer_is_voided_before_its_room_is_given_away(plane, rig):
    relay = rig.relay()
    relay.refusal = lambda request: request.path.endswith("/lost/binding") and 504
    plane.create(node("a", ips=1))
    extender = rig.extender(kubeconfig=relay.kubeconfig)
    extender.post("filter", {"Pod": {}, "NodeNames": []})
    (created,) = plane.create(pod("lost"))
    extender.post("filter", {"Pod": created, "NodeNames": ["a"]})
    binding = {"PodName": "lost", "PodNamespace": "default", "PodUID": created["metadata"]["uid"], "Node": "a"}
    assert "504" in extender.post("bind", binding).json()["Error"]
    until(lambda: extender.post("filter", {"Pod": pod("next"), "NodeNames": ["a"]}).json()["NodeNames"])
    sent = {
        "metadata": {"name": "lost", "resourceVersion": created["metadata"]["resourceVersion"]},
        "target": {"name": "a"},
    }
    assert plane.call("POST", "/api/v1/namespaces/default/pods/lost/binding", sent, allow=[409]) is None


def test_without_the_bind_verb_a_claim_lasts_while_volumes_are_made(plane, rig):
    plane.create(node("a", zone="a", ips=2))
    rig.scheduler(rig.extender(claims={"expiry": "2s"}), verbs=WITHOUT_BIND, ignorable=True)
    awaiting_volumes(plane, "slow", 2)
    until(lambda: len(selected_nodes(plane)) == 2)
    time.sleep(3.5)
    plane.create(*pods("next", 2))
    rig.settled("next")
    provision_volumes(plane)
    rig.expect(a=2, refused=2, seconds=10)


@pytest.mark.parametrize(
    "marks", [{"podAnnotations": {COST: "5"}}, {"podLabels": {"tier": "special"}}], ids=["cost", "rival"]
)
def test_a_units_own_marks_do_not_void_its_cap(plane, rig, marks):
    rival = policy(unit("a"), name="rival", selector=WEB | {"tier": "special"})
    plane.create(*pool("a", 1), policy(unit("a", 3, **marks)), rival)
    rig.start()
    for wave in (1, 2):
        plane.create(*pods(f"wave{wave}", 5, WEB))
        rig.expect(a=3, refused=5 * wave - 3, seconds=20)


def test_labels_that_cannot_work_make_the_policy_invalid(plane, rig):
    not_spot = [{"key": "tier", "operator": "NotIn", "values": ["spot"]}]
    plane.create(policy(unit("a", 3, podLabels={"tier": "spot"}), matchExpressions=not_spot))
    rig.extender()
    (ready,) = until(lambda: plane.get(policy()).get("status"))["conditions"]
    assert (ready["reason"], "podLabels: tier" in ready["message"]) == ("Invalid", True)


def test_the_standby_takes_over_when_only_the_leaders_extender_dies(plane, rig):
    """The kubelet's part is played from the chart's liveness probe."""
    release, ours = rig.release, {"schedulerName": "scheduler-extender"}
    rig.callback(plane.call, "DELETE", f"/apis/coordination.k8s.io/v1/namespaces/{release.name}/leases")
    plane.call("DELETE", f"/apis/coordination.k8s.io/v1/namespaces/{release.name}/leases")
    extender, scheduler = release.deployment["spec"]["template"]["spec"]["containers"]
    probe = scheduler["livenessProbe"]["httpGet"]
    assert probe["port"] == extender["ports"][0]["containerPort"]
    leader, standby = (rig.extender(*release.extender_arguments()) for _ in range(2))
    plane.create(node("a", ips=2), pod("first", **ours))
    first = rig.enter_context(plane.scheduler(release.scheduler_config(leader.url)))
    rig.expect(a=1)
    rig.enter_context(plane.scheduler(release.scheduler_config(standby.url)))
    assert status_of(leader.status_url + probe["path"]) == 200
    leader.kill()
    plane.create(*pods("next", 2, **ours))
    assert status_of(leader.status_url + probe["path"]) is None
    first.popen.terminate()
    rig.expect(a=2, refused=1)
