"""A cluster as the first release left it, with that release's rights, config and scheduler config."""

import time

import yaml

from tests.support.build import pods
from tests.support.processes import RELEASED, Extender


def stored(name):
    return list(yaml.safe_load_all((RELEASED / name).read_text()))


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


def test_its_pods_keep_their_seats_and_their_marks(plane, rig):
    (snapshot,), (config,), (role,) = map(stored, ("snapshot.yaml", "scheduler.yaml", "role.yaml"))
    plane.create(*(one for one in snapshot["items"] if one["kind"] in ("Node", "ResourcePolicy")))
    before = [one["metadata"] for one in plane.create(*stored("pods.yaml"))]
    rig.metrics(**{"b-x": 0, "b-y": 5, "b-z": 5})
    kubeconfig = plane.write_kubeconfig("released", {"token": token_with(plane, rig, role)})
    extender = rig.adopt(Extender(plane.folder, "--kubeconfig", kubeconfig, "--config", RELEASED / "config.yaml"))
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
