"""Moves that replace first, under the real Deployment, ReplicaSet and disruption controllers."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import build
from tests.support.background import Background
from tests.support.build import deployment, keeping, node
from tests.support.control_plane import CLUSTER_POLICY_CRD
from tests.support.processes import ROOT, extender_command, until

WEB = {"app": "web"}
LOAD = {"pollInterval": "500ms", "window": "1s", "expiry": "4s"}
RELIEF = {"enabled": True, "interval": "500ms", "sustainedFor": "1s", "highThresholds": {"cpu": 70}}
DRAINS = {"assistDrains": {"enabled": True}}


def is_released(pod):
    return "pod-template-hash" not in pod["metadata"]["labels"]


class Kubelets(Background):
    """New pods become ready only while `starts`. It notes the fewest ready pods that it has seen."""

    pause = 0.1

    def __init__(self, plane):
        super().__init__()
        self._plane, self.starts, self.fewest_ready = plane, True, None

    def step(self):
        if self.starts:
            self._plane.start_pods()
        pods = self._plane.pods("web")
        ready = sum(one["status"]["phase"] == "Running" and "deletionTimestamp" not in one["metadata"] for one in pods)
        if ready or self.fewest_ready is not None:
            self.fewest_ready = min(ready, ready if self.fewest_ready is None else self.fewest_ready)


@pytest.fixture
def kubelets(plane, rig):
    """The only pod of web runs on `old`, under a budget that keeps one."""
    plane.create(node("old"), deployment("web", 1), keeping("web", WEB, 1))
    rig.enter_context(plane.controller_manager())
    kubelets = rig.enter_context(Kubelets(plane))
    with rig.scheduler(None):
        until(lambda: kubelets.fewest_ready)
    plane.create(node("new"))
    return kubelets


def heat(plane, rig):
    def of_nodes():
        return Counter(old=5, new=1) + Counter(one["spec"].get("nodeName", "") for one in plane.pods("web") * 3)

    api = rig.metrics()
    api.nodes, api.pods = of_nodes, lambda: {one["metadata"]["name"]: 3 for one in plane.pods("web")}


def names(plane):
    return [one["metadata"]["name"] for one in plane.pods("web")]


def open_move(plane, rig, kubelets, **rebalance):
    kubelets.starts = False
    heat(plane, rig)
    extender = rig.start(load=LOAD, rebalance=RELIEF | rebalance)
    until(lambda: rig.nodes() == {"old": 1, "new": 1}, what=rig.nodes)
    return extender


def drain(plane, name):
    return plane.kubectl("drain", name, "--timeout=60s")


def test_one_replica_leaves_a_hot_node_with_no_gap_and_a_new_leader_finishes_that(plane, rig, kubelets):
    (old,) = names(plane)
    extender = open_move(plane, rig, kubelets)
    explained = extender_command("explain", "--node", "old", "--json", "--kubeconfig", plane.kubeconfig).stdout
    assert [(one["way"], one["destination"]) for one in json.loads(explained)["pods"]] == [("being replaced", "new")]
    extender.kill()
    kubelets.starts = True
    extender.start()
    extender.ready()
    plane.create(build.pod("wakes-the-scheduler"))  # with no Lease, a replica leads once it is called
    until(lambda: rig.nodes("web") == {"new": 1}, what=rig.nodes)
    assert (
        kubelets.fewest_ready,
        [one["involvedObject"]["name"] for one in until(lambda: plane.events("Rebalanced"))],
    ) == (1, [old])


@pytest.mark.parametrize("ending", ["timeout", "clean-up"])
def test_a_move_is_undone_and_the_pod_is_as_it_was(plane, rig, kubelets, ending):
    (before,) = (one["metadata"] for one in plane.pods("web"))
    extender = open_move(plane, rig, kubelets, replacementTimeout="4s" if ending == "timeout" else "10m", interval="1s")
    if ending == "clean-up":
        extender.kill()
        said = extender_command("clean-up", "--scheduler-name=", "--kubeconfig", plane.kubeconfig).stdout
        assert f"the open move of default/{before['name']}" in said
    until(lambda: names(plane) == [before["name"]] and not is_released(plane.pods("web")[0]), what=lambda: names(plane))
    after = plane.pods("web")[0]["metadata"]
    assert [after.get(key) for key in ("labels", "ownerReferences")] == [
        before[key] for key in ("labels", "ownerReferences")
    ]
    assert "scheduler-extender/release" not in after.get("annotations", {})


@pytest.mark.parametrize("change", ["rollout", "scale-in"])
def test_a_change_of_the_deployment_in_the_middle_leaves_no_stray_pod(plane, rig, kubelets, change):
    open_move(plane, rig, kubelets)
    spec = {"template": {"metadata": {"labels": {"version": "2"}}}} if change == "rollout" else {"replicas": 0}
    plane.patch(deployment("web", 1), {"spec": spec})
    until(lambda: plane.events("MoveUndone"))
    kubelets.starts = True
    until(
        lambda: [one["metadata"]["labels"].get("version") for one in plane.pods("web")] == ["2"] * (change == "rollout")
    )
    assert change == "scale-in" or kubelets.fewest_ready == 1


@pytest.mark.parametrize("cascade", ["background", "foreground", "orphan"])
def test_a_deletion_in_the_middle_leaves_no_pod_but_the_one_that_was_asked_for(plane, rig, kubelets, cascade):
    rig.enter_context(plane.controller_manager("garbagecollector"))
    open_move(plane, rig, kubelets)
    plane.kubectl("delete", "deployment", "web", f"--cascade={cascade}", "--timeout=60s")
    left = [False] * (cascade == "orphan")
    until(lambda: [*map(is_released, plane.pods("web"))] == left, what=lambda: plane.pods("web"))


def test_a_drain_that_the_budget_would_block_for_ever_finishes(plane, rig, kubelets):
    rig.start(load={"source": "none"}, rebalance=DRAINS)
    plane.create(build.pod("wakes-the-scheduler", nodeSelector={"kubernetes.io/hostname": "new"}))
    assert "drained" in drain(plane, "old")
    assert (rig.nodes("web"), kubelets.fewest_ready) == ({"new": 1}, 1)


def test_a_drain_that_starts_in_the_middle_of_a_move_finishes_with_no_force(plane, rig, kubelets):
    open_move(plane, rig, kubelets)
    with ThreadPoolExecutor() as threads:
        draining = threads.submit(drain, plane, "old")
        time.sleep(1.5)
        assert not draining.done()
        kubelets.starts = True
        assert "drained" in draining.result()
    assert (rig.nodes("web"), kubelets.fewest_ready) == ({"new": 1}, 1)


def test_the_example_puts_a_deployment_on_spot_and_a_misspelt_selector_selects_nothing(plane, rig):
    plane.install(CLUSTER_POLICY_CRD)
    misspelt = build.cluster_policy(
        {"capacityType": "on-demand"}, name="misspelt", selector=WEB, namespaces={"team": "a"}
    )
    plane.create(node("spot", {"eks.amazonaws.com/capacityType": "SPOT"}), node("steady"), misspelt)
    plane.kubectl("apply", "-f", ROOT / "deploy/examples/cluster-on-spot.yaml")
    rig.start(controllers=True, load={"source": "none"})
    plane.create(deployment("web", 10))
    rig.expect(steady=2, spot=8)
    until(lambda: "2 / 8 / 0" in plane.kubectl("get", "clusterresourcepolicy", "stateless-on-spot"))
    assert "namespaceSelector.team" in until(lambda: plane.get(misspelt).get("status"))["conditions"][0]["message"]
