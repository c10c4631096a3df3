"""Cases in which load alone would choose badly, under the real kube-scheduler, each beside stock."""

from collections import Counter

import pytest

from tests.support import build
from tests.support.build import ZONE, deployment, node, owned_by, pod, pods
from tests.support.chart import NAME, config_files, render
from tests.support.processes import until, write_yaml

beside_stock = pytest.mark.parametrize("is_ours", [False, True], ids=["stock", "ours"])


def place(rig, is_ours, manifests):
    rig.plane.create(*manifests)
    rig.scheduler(rig.extender() if is_ours else None)
    return {prefix: rig.settled(prefix) for prefix in {one["metadata"]["name"].partition("-")[0] for one in manifests}}


@beside_stock
def test_images_services_and_running_pods_preferences_count_although_other_nodes_are_cooler(plane, rig, is_ours):
    nodes = [node(f"n-{index}", cpu=32) for index in range(12)]
    for one in nodes[:3]:
        one["status"]["images"] = [{"names": ["large:latest"], "sizeBytes": 5 * 2**30}]
    shy = pod("shy", on="n-11", affinity=build.prefers_apart({"app": "avoided"}))
    plane.create(*nodes, shy, build.service("members", {"role": "member"}))
    rig.metrics(**{f"n-{index}": 12 - index for index in range(12)})
    large = pods("large", 9, restartPolicy="Never")
    for one in large:
        one["spec"]["containers"][0]["image"] = "large"
    avoided = pods("avoided", 8, {"app": "avoided"}, restartPolicy="Never")
    members = [pod(f"member-{index}", {"role": "member", "id": str(index)}) for index in range(12)]
    placed = place(rig, is_ours, [*large, *avoided, *members])
    assert set(placed["large"]) <= {"n-0", "n-1", "n-2"}
    assert "n-11" not in placed["avoided"]
    assert len(placed["member"]) == 12


@beside_stock
def test_a_job_that_uses_five_times_its_request_heats_no_node_more_than_stock_does(plane, rig, is_ours):
    cores = {f"n-{index}": 2.7 if index else 0.8 for index in range(10)}
    plane.create(*(node(name, cpu=8) for name in cores))
    rig.metrics(**cores)
    placed = place(rig, is_ours, pods("job", 20, meta=owned_by("Job", "job")))["job"]
    assert max(used + 0.5 * placed[name] for name, used in cores.items()) <= 2.7 + 0.5 * 3


@beside_stock
def test_a_zone_that_is_used_and_requested_to_the_full_gets_no_replica(plane, rig, is_ours):
    cores = {f"{zone}-{index}": 9 if zone == "a" else 1 for zone in "abc" for index in range(12)}
    plane.create(*(node(name, zone=name[0]) for name in cores))
    plane.create(*(pod(f"old-{name}", cpu=used, memory=f"{used}0Gi", on=name) for name, used in cores.items()))
    rig.metrics(**cores)
    plane.create(deployment("web", 6))
    rig.enter_context(plane.controller_manager())
    rig.scheduler(rig.extender() if is_ours else None)
    rig.expect("web", b=3, c=3)


def test_a_kubelet_that_rejects_a_pod_gets_no_more(plane, rig):
    plane.create(node("idle"), node("busy"))
    rig.metrics(idle=0, busy=4)
    extender = rig.start()
    plane.create(first := pod("first"))
    rig.expect("first", idle=1)
    plane.patch(first, {"status": {"phase": "Failed", "reason": "OutOfcpu"}}, "/status")
    until(lambda: extender.metric("extender_pods") == 0)
    plane.create(*pods("next", 3))
    rig.expect("next", busy=3)


@pytest.mark.parametrize("way", ["chart", "flag"])
def test_the_profiles_default_spread_reaches_the_extender(plane, rig, tmp_path, way):
    zones = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    spread = {"name": "PodTopologySpread", "args": {"defaultingType": "List", "defaultConstraints": [zones]}}
    files = config_files(render(kubeScheduler={"pluginConfig": [spread]}))
    assert files["extender.yaml"]["profiles"] == [{"schedulerName": NAME, "pluginConfig": [spread]}]
    plane.create(*(node(f"a-{index}", zone="a") for index in range(10)), node("b-0", zone="b"), node("c-0", zone="c"))
    if way == "chart":
        rig.start(controllers=True, profiles=files["extender.yaml"]["profiles"])
    else:
        rig.enter_context(plane.controller_manager())
        rig.scheduler(rig.extender("--scheduler-config", write_yaml(tmp_path / "s.yaml", files["scheduler.yaml"])))
    plane.create(deployment("web", 12))
    until(lambda: rig.pools("web") == Counter(a=4, b=4, c=4), what=rig.pools)
