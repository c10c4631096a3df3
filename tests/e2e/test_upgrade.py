"""Clusters as earlier releases left them."""

import json
import time

import yaml

from tests.e2e.scaling import OURS, Scaling
from tests.support.autoscalers import Model, Pool
from tests.support.build import pods
from tests.support.processes import FIRST_RELEASE, LAST_RELEASE, Extender


def stored(name):
    return list(yaml.safe_load_all((FIRST_RELEASE / name).read_text()))


def token_with(plane, rig, role):
    name = role["metadata"]["name"] = "released"
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
    binding = {
        "apiVersion": role["apiVersion"],
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    for one in (role, account, binding):
        plane.create(one)
        rig.callback(plane.delete, one)
    return plane.call("POST", f"/api/v1/namespaces/default/serviceaccounts/{name}/token", {"spec": {}})["status"][
        "token"
    ]


def test_with_the_first_releases_rights_and_configs_its_pods_keep_their_seats_and_marks(plane, rig):
    (snapshot,), (config,), (role,) = map(stored, ("snapshot.yaml", "scheduler.yaml", "role.yaml"))
    plane.create(*(one for one in snapshot["items"] if one["kind"] in ("Node", "ResourcePolicy")))
    before = [one["metadata"] for one in plane.create(*stored("pods.yaml"))]
    rig.metrics(**{"b-x": 0, "b-y": 5, "b-z": 5})
    kubeconfig = plane.write_kubeconfig("released", {"token": token_with(plane, rig, role)})
    extender = rig.adopt(Extender(plane.folder, "--kubeconfig", kubeconfig, "--config", FIRST_RELEASE / "config.yaml"))
    config["clientConnection"]["kubeconfig"] = str(plane.kubeconfig)
    config["extenders"][0]["urlPrefix"] = extender.url
    rig.enter_context(plane.scheduler(config | {"leaderElection": {"leaderElect": False}}))
    plane.create(*pods("new", 6, {"app": "web"}))
    rig.expect("new", b=6)
    assert sum("note" in one["metadata"]["annotations"] for one in plane.pods()) == 4
    assert len(rig.nodes("new")) > 1
    time.sleep(1)
    assert [one["metadata"] for one in plane.pods("old")] == before
    assert extender.log().count("no pod metrics (list pods.metrics.k8s.io: HTTP 403") == 1


def test_the_charts_defaults_keep_every_policy_mark_and_pod_of_the_last_release(plane, rig):
    def marks(one):
        metadata, is_bound = one["metadata"], one["kind"] != "Pod" or "nodeName" in one["spec"]
        return metadata["uid"], metadata.get("labels"), is_bound and metadata.get("annotations"), one["spec"]

    def asked_for():
        notes = (one["metadata"]["annotations"]["scheduler-extender/stand-in"] for one in site.stand_ins())
        return [json.loads(note)["target"] for note in notes]

    site, left = Scaling(rig, Model), json.loads((LAST_RELEASE / "cluster.json").read_text())
    made = plane.create(*left)
    for one in left:
        plane.patch(one, {"status": one["status"]}, "/status")
    before, asked = [one for one in made if "stand-in" not in one["metadata"]["name"]], asked_for()
    site.start(Pool("small"), model={"starts_in": 3600}, has_controllers=False, grace="10s")
    policies = [one for one in left if one["kind"] == "ResourcePolicy"]
    site.until(lambda: all("lastValidSpec" in plane.get(one)["status"] for one in policies))
    time.sleep(6)  # for costs to be planned, and nodes surveyed
    marked = [one for one in before if one["kind"] != "Node" or "annotations" in one["metadata"]]
    assert [marks(plane.get(one)) for one in marked] == list(map(marks, marked))
    assert [plane.get(one)["status"]["split"] for one in policies] == [one["status"]["split"] for one in policies]
    assert (asked_for(), site.reasons()) == (asked, {"AwaitingNode": 1})
    plane.create(*pods("new", 2, {"app": "api"}, schedulerName=OURS))
    rig.expect("new", spot=2)  # as the old pod still holds the first unit's one place
