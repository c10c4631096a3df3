"""What surrounds the stand-ins, under the model autoscaler: hiding, reports, the taint, and cleaning up."""

import json
import time

import pytest
import yaml

from tests.e2e.scaling import OURS, WEB, Scaling, web
from tests.support import build
from tests.support.autoscalers import HOSTNAME, Model, Pool
from tests.support.build import node, pod, policy, pool, spread_over, unit
from tests.support.chart import CHART, helm, only, render
from tests.support.processes import extender_command, until

SILENT = {"starts_in": 999}
THEIRS = {"karpenter.sh/do-not-disrupt": "true"}


@pytest.fixture
def scaling(rig):
    return Scaling(rig, Model)


def opt_in(plane, value):
    plane.call("PATCH", "/api/v1/namespaces/default", {"metadata": {"labels": {"scheduler-extender/enabled": value}}})


def test_with_the_switch_off_the_autoscaler_sees_no_need(plane, scaling):
    plane.create(*pool("a", 1, cpu=16), policy(unit("a", 4), unit("b")))
    scaling.start(Pool("b"), enabled=False)
    plane.create(web(12))
    scaling.expect({"a": 4, "pending": 8}, fewest={})
    assert scaling.reasons() == {"Unschedulable": 8}


def test_everyone_is_told_what_was_asked_and_a_silent_unit_times_out(plane, scaling):
    plane.create(*pool("outside", 1), rule := policy(unit("a", 2), unit("b", 1)))
    scaling.start(Pool("a"), Pool("b"), model=SILENT, growthTimeout="10s")
    plane.create(web(4))
    scaling.until(lambda: scaling.reasons() == {"AwaitingNode": 3, "Unschedulable": 1})
    growth = until(lambda: plane.get(rule).get("status", {}).get("units", [{}])[0].get("growth"))
    assert "unit 2 is next" in growth["next"]
    until(lambda: plane.get(rule)["status"]["units"][0]["growth"]["standIns"] == 2)
    until(lambda: scaling.extender.metric('extender_stand_ins{policy="default/web",unit="1"}') == 2)
    assert {one["metadata"]["ownerReferences"][0]["kind"] for one in scaling.stand_ins()} == {"ConfigMap"}
    name = plane.pods("web")[0]["metadata"]["name"]
    explained = json.loads(extender_command("explain", name, "--json", "--kubeconfig", plane.kubeconfig).stdout)
    assert explained["askedToGrow"][-1]["unit"] == 2
    assert "Unit 1 (ecs pool=a) of ResourcePolicy web was asked" in str(plane.events("AwaitingNode"))
    assert "has a seat" in plane.events("NoStandIn")[0]["message"]
    assert "pool=a) of ResourcePolicy web did not grow: no node" in str(until(lambda: plane.events("UnitDidNotGrow")))
    plane.delete(rule)
    scaling.until(lambda: not scaling.leftovers())


def test_a_later_unit_with_room_is_taken_at_once_and_nothing_is_bought(plane, scaling):
    plane.create(*pool("b", 1, cpu=16), policy(unit("a"), unit("b")))
    scaling.start(Pool("a"))
    plane.create(web(12))
    scaling.expect({"b": 12}, fewest={})


@pytest.mark.parametrize(("stock", "placed"), [(30, {"demand": 4, "spot": 8}), (0, {"demand": 12})])
def test_pods_wait_for_an_elastic_unit_beside_room_in_the_last_resort(plane, scaling, stock, placed):
    units = unit("demand", 4), unit("spot", resource="elastic"), unit("demand")
    waiting = {"policy": "TimeoutOrExceedMax", "timeout": "20s" if stock else "3s"}
    plane.create(*pool("demand", 1, cpu=16), policy(*units, whenTryNextUnits=waiting))
    scaling.start(Pool("demand"), Pool("spot", most=stock))
    plane.create(web(12))
    scaling.expect(placed, fewest={"spot": 2} if stock else {})


def test_without_the_status_webhook_the_pods_are_placed_and_it_is_reported(plane, scaling):
    plane.create(*pool("a", 1, cpu=16), policy(unit("a", 4), unit("b")))
    scaling.start(Pool("a"), Pool("b"), has_webhook=False)
    plane.create(web(12))
    scaling.expect({"a": 4, "b": 8}, fewest={"b": 2})
    assert plane.events("StatusWebhookMissing")
    assert scaling.extender.metric("extender_status_webhook_missing") == 1


def test_a_pod_whose_stand_in_is_refused_is_shown_to_the_autoscaler_and_told_why(plane, scaling):
    plane.create(policy(unit("a")), *pool("outside", 1, cpu=0))
    scaling.start(Pool("a"), namespace="not-granted", model={"starts_in": 3})
    plane.create(web(4))
    until(lambda: scaling.extender.metric("extender_pods_without_stand_in") == 4)
    assert not scaling.extender.metric("extender_stand_ins{")
    scaling.expect({"a": 4}, fewest={"a": 1})
    assert "check the permission to create on pods" in plane.events("NoStandIn")[0]["message"]


def test_daemon_sets_and_host_network_pods_reach_a_tainted_node(plane, rig, scaling):
    plane.create(*pool("a", 1, ips=2))
    scaling.start(enabled=True)  # under auto, it would be tainted only while a pod of ours waited
    rig.scheduler(None)
    plane.create(web(2))
    scaling.until(scaling.tainted)
    agent = build.deployment("agent", 1, hostNetwork=True) | {"kind": "DaemonSet"}
    del agent["spec"]["replicas"]
    plane.create(pod("host", hostNetwork=True))
    rig.expect("host", a=1)
    plane.create(agent)
    rig.expect("agent", a=1)
    scaling.until(scaling.tainted)
    plane.patch(web(2), {"spec": {"replicas": 1}})
    scaling.until(lambda: not scaling.tainted())


@pytest.mark.parametrize(("unit_affinity", "bound"), [(False, 3), (True, 7)])
def test_a_spread_over_hostnames_needs_the_units_as_affinity(plane, rig, scaling, unit_affinity, bound):
    plane.create(*pool("a", 2), *pool("b", 1), *pool("outside", 1), policy(unit("a"), unit("b")))
    scaling.start(webhook={"unitAffinity": unit_affinity})
    opt_in(plane, "true")
    rig.callback(opt_in, plane, None)
    time.sleep(1)  # for the API server's caches
    plane.create(web(7, topologySpreadConstraints=spread_over(HOSTNAME, WEB)))
    scaling.until(lambda: scaling.placed().total() == 7 and scaling.placed()["pending"] == 7 - bound)
    until(lambda: bool(plane.events("SpreadBeyondUnits")) != unit_affinity)


def hooks_of(manifests):
    return {one["metadata"]["annotations"]["helm.sh/hook"] for one in manifests if one["kind"] == "Job"}


@pytest.mark.parametrize("ending", ["switched off", "uninstalled"])
def test_nothing_is_left_behind(plane, scaling, ending):
    release = scaling.release
    plane.create(node("a-0", {"pool": "a"}, ips=2, annotations=THEIRS), policy(unit("a")))
    scaling.start(Pool("a"), model=SILENT, grace="3s")
    plane.create(web(3))
    scaling.until(lambda: len(scaling.leftovers()) == 4)
    scaling.extender.kill()
    if ending == "switched off":
        scaling.rig.extender(kubeconfig=release.kubeconfig, schedulerName=OURS, autoscaling={"enabled": False})
    else:
        job = only("Job", release.manifests)["spec"]["template"]["spec"]
        path = f"/api/v1/namespaces/{release.name}/serviceaccounts/{job['serviceAccountName']}/token"
        account = plane.write_kubeconfig("job", {"token": plane.call("POST", path, {"spec": {}})["status"]["token"]})
        assert (
            "nothing of other" in extender_command("clean-up", "--scheduler-name=other", "--kubeconfig", account).stdout
        )
        assert "the taint on a-0" in extender_command(*job["containers"][0]["args"], "--kubeconfig", account).stdout
    scaling.until(lambda: not scaling.leftovers())
    assert scaling.nodes()["a-0"]["metadata"]["annotations"] == THEIRS | {build.IPS: "2"}


def test_one_value_turns_all_on_or_off_and_a_hook_cleans_up_after_it(plane, scaling):
    def upgraded(name):
        flags = "--is-upgrade", "--dry-run=server", f"--kubeconfig={plane.kubeconfig}", f"--set=fullnameOverride={name}"
        text = helm("template", name, CHART, f"--namespace={name}", "--set=autoscaling.enabled=false", *flags).stdout
        return [one for one in yaml.safe_load_all(text) if one]

    on = render(autoscaling={"enabled": True})
    assert [one["kind"] for one in on] == [one["kind"] for one in render(config={"autoscaling": {"enabled": True}})]
    assert len(only("MutatingWebhookConfiguration", on)["webhooks"]) == 3
    assert "pods/status" not in yaml.safe_dump(render(autoscaling={"enabled": False}))
    assert hooks_of(scaling.release.manifests) == {"post-delete"}
    assert hooks_of(upgraded(scaling.release.name)) == {"post-upgrade", "post-delete"}
    assert hooks_of(upgraded("never-on")) == {"post-delete"}
    job = yaml.safe_dump(only("Job", scaling.release.manifests))
    plane.kubectl("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-", text=job)
