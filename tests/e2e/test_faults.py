"""Faults in the middle of a burst: no cap breaks, and no pod is left stuck."""

import socket
import sys
import time

import pytest

from tests.support.build import STAMP, node, pod, pods, policy, pool, unit
from tests.support.control_plane import POLICY_CRD
from tests.support.processes import HTTP, Extender, until

WEB = {"app": "web"}
POLICY = policy(unit("a"), unit("b", 30), unit("c"))
QUICK = {"watchTimeout": "2s", "staleAfter": "4s"}


def burst(plane, **spec):
    plane.create(*pool("a", 4, ips=5), *pool("b", 4), *pool("c", 4), POLICY, *pods("first", 35, WEB, **spec))


def under_way(rig):
    until(lambda: rig.pools()["a"], what=rig.pools)


def finish(plane, rig, **spec):
    plane.create(*pods("second", 45, WEB, **spec))
    return lambda: rig.expect(a=20, b=30, c=30, seconds=90)


def test_the_standby_takes_over_from_a_killed_leader(plane, rig):
    """The chart's configs and arguments as rendered, with its Lease."""
    ours, release = {"schedulerName": "scheduler-extender"}, rig.release
    leader, standby = (rig.extender(*release.extender_arguments()) for _ in range(2))
    bystander = rig.extender(*release.extender_arguments(), "--hostname=another-host")
    burst(plane, **ours)
    first_scheduler = rig.enter_context(plane.scheduler(release.scheduler_config(leader.url)))
    under_way(rig)
    rig.enter_context(plane.scheduler(release.scheduler_config(standby.url)))
    until(lambda: leader.metric("extender_leader"))
    done = finish(plane, rig, **ours)
    first_scheduler.kill()
    leader.kill()
    plane.create(pod("late", schedulerName="scheduler-extender-sampled", nodeSelector={"pool": "c"}))
    rig.expect("late", c=1)
    plane.delete(pod("late"))
    done()
    assert standby.metric("extender_binds_total") > 0
    until(lambda: bystander.metric("extender_pods") == 80)
    assert (bystander.is_ready(), bystander.metric("extender_leader")) == (True, 0)
    assert bystander.metric("extender_writes_total") == 0


def test_of_several_stand_alone_replicas_only_one_answers(plane, rig):
    rivals = [rig.extender("--leader-elect=default/ours", kubeconfig=plane.kubeconfig, wait=False) for _ in range(2)]
    leader = until(lambda: next((one for one in rivals if one.is_ready()), None))
    (standby,) = set(rivals) - {leader}
    until(lambda: "another replica" in standby.log())
    assert standby.post("filter", {"Pod": {}, "NodeNames": []}).status == 503
    leader.popen.terminate()
    assert leader.popen.wait(20) == 0
    standby.ready(10)


def test_the_api_server_restarts(plane, rig):
    burst(plane)
    rig.start()
    under_way(rig)
    plane.api_server.kill()
    plane.api_server.start()
    plane.wait_for_api()
    finish(plane, rig)()


def test_silent_watches_make_the_caches_stale_and_stop_all_writes(plane, rig):
    relay = rig.relay()
    burst(plane)
    extender = rig.extender(kubeconfig=relay.kubeconfig, api=QUICK)
    rig.scheduler(extender)
    under_way(rig)
    relay.silences_watches = True
    until(lambda: not extender.is_ready())
    assert b"is stale" in HTTP.request("GET", f"{extender.status_url}/readyz").data
    assert extender.metric("extender_ready") == 0
    assert extender.metric('extender_cache_age_seconds{resource="nodes"}') > 3
    until(lambda: "controllers stop" in extender.log())
    relay.calls.clear()
    done = finish(plane, rig)
    plane.patch(plane.pods("first")[0], {"metadata": {"annotations": {STAMP: None}}})
    time.sleep(2)
    assert {method for method, _ in relay.calls} <= {"GET"}
    relay.silences_watches = False
    done()
    until(lambda: all(STAMP in one["metadata"]["annotations"] for one in plane.pods()))


def test_the_metrics_api_goes_down(plane, rig):
    burst(plane)
    metrics = rig.metrics(**{f"{name}-{index}": 1 for name in "abc" for index in range(4)})
    extender = rig.start(load={"pollInterval": "500ms", "expiry": "3s", "thresholds": {"cpu": 90}})
    under_way(rig)
    assert extender.metric("extender_nodes_with_fresh_load") == 12
    metrics.is_down = True
    finish(plane, rig)()
    until(lambda: extender.metric("extender_nodes_with_fresh_load") == 0)
    assert extender.is_ready()


def test_a_pods_own_token_is_rotated(plane, rig):
    """With in-cluster credentials. The old token is revoked by deleting the Secret that it is bound to."""
    release = rig.release
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "old", "namespace": release.name}}
    plane.create(secret)
    tokens = release.token(boundObjectRef={"apiVersion": "v1", "kind": "Secret", "name": "old"}), release.token()
    file = plane.folder / "token"
    file.write_text(tokens[0])
    (plane.folder / "ca.crt").write_text(plane.ca_file.read_text())
    as_in_a_pod = (
        "from extender.kube import credentials; from extender.__main__ import main;"
        f"credentials.SERVICE_ACCOUNT = credentials.Path({str(plane.folder)!r}); main()"
    )
    address = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": plane.url.rpartition(":")[2]}
    burst(plane)
    extender = rig.adopt(
        Extender(plane.folder, "--log-level=debug", command=(sys.executable, "-c", as_in_a_pod), **address)
    )
    rig.scheduler(extender)
    under_way(rig)
    file.write_text(tokens[1])
    plane.delete(secret)
    old = {"Authorization": f"Bearer {tokens[0]}"}
    until(lambda: plane.http.request("GET", f"{plane.url}/api/v1/nodes", headers=old).status == 401)
    finish(plane, rig)()
    assert not any(token[-20:] in extender.log() for token in tokens)


def test_the_crd_is_deleted_and_made_again(plane, rig):
    burst(plane)
    extender = rig.start()
    rig.expect(a=20, b=15)
    plane.create(*pods("unruled", 40, nodeSelector={"pool": "c"}))
    plane.uninstall(POLICY_CRD)
    until(lambda: not any(STAMP in one["metadata"].get("annotations", {}) for one in plane.pods()))
    rig.expect("unruled", c=40)
    plane.install(POLICY_CRD)
    plane.create(POLICY)
    until(lambda: plane.get(POLICY).get("status", {}).get("split") == "20 / 15 / 0")
    finish(plane, rig)
    rig.expect(a=20, b=30, c=70)
    assert extender.is_ready()


def test_bindings_whose_answers_are_lost_still_count(plane, rig):
    relay = rig.relay()
    relay.loses_binding_answers, relay.events_late_by["pods"] = True, 1
    burst(plane)
    rig.scheduler(rig.extender(kubeconfig=relay.kubeconfig))
    finish(plane, rig)()


def test_a_binding_cut_short_leaves_no_labels_of_its_unit_on_a_pod_that_lands_in_another(plane, rig):
    own = WEB | {"class": "mine"}
    first = unit("a", podLabels={"class": "first", "only-first": "yes", "tier": "one"})
    plane.create(*pool("a", 1), *pool("b", 1), policy(first, unit("b", podLabels={"tier": "two"})), pod("p", own))
    relay = rig.relay()
    relay.refusal = lambda request: request.path.endswith("/binding") and 429
    extender = rig.extender(kubeconfig=relay.kubeconfig)
    rig.scheduler(extender)
    until(lambda: plane.get(pod("p"))["metadata"]["labels"].get("tier") == "one")
    extender.kill()
    plane.delete(node("a-0"))
    relay.refusal = lambda _: None
    extender.start()
    rig.expect(b=1)
    assert plane.get(pod("p"))["metadata"]["labels"] == own | {"tier": "two"}
    plane.delete(policy())
    until(
        lambda: not any("scheduler-extender/" in key for key in plane.get(pod("p"))["metadata"].get("annotations", {}))
    )


def test_a_missing_permission_is_named(plane, rig):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "powerless"}}
    plane.create(account)
    token = plane.call("POST", "/api/v1/namespaces/default/serviceaccounts/powerless/token", {"spec": {}})
    extender = rig.extender(kubeconfig=plane.write_kubeconfig("weak", {"token": token["status"]["token"]}), wait=False)
    until(lambda: 'permission to list on nodes in API group ""' in extender.log())
    assert extender.post("filter", {"Pod": {}, "NodeNames": []}).status == 503


@pytest.mark.parametrize("is_ours", [True, False])
def test_controllers_follow_the_schedulers_lease(plane, rig, is_ours):
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "followed"}}
    holder = socket.gethostname() + "-0" * (not is_ours)
    extender = rig.extender("--follow-lease=default/followed", kubeconfig=plane.kubeconfig)
    plane.create(POLICY, lease | {"spec": {"holderIdentity": f"{holder}_1234", "leaseDurationSeconds": 5}})
    time.sleep(3)
    assert ("status" in plane.get(POLICY)) == is_ours
    until(lambda: extender.metric("extender_leader") == 0, 10)  # nobody renews it
