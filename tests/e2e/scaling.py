"""The chart with its defaults, beside an autoscaler."""

import json
import time
from collections import Counter
from functools import cache

import yaml

from tests.support import build
from tests.support.autoscalers import ALL_PODS, GROUP, NODES, Kubelets, Model, remove_signs
from tests.support.chart import WebhookRelease
from tests.support.processes import ForkedExtender, free_port, until

OURS = "scheduler-extender"
WEB = {"app": "web"}
TAINT = "status-taint.cluster-autoscaler.kubernetes.io/no-pod-ip"
QUICK = {"grace": "1s", "ipTaintAfter": "500ms"}  # for the model, which scans three times a second


@cache
def release_on(plane, name, config):
    return WebhookRelease(plane, name, config=json.loads(config))


def web(replicas, cpu="900m", **spec):
    return build.deployment("web", replicas, cpu=cpu, schedulerName=OURS, **spec)


class Scaling:
    def __init__(self, rig, autoscaler, name="scaling", config=None):
        self.rig, self.plane, self.kind = rig, rig.plane, autoscaler
        self.release = release_on(rig.plane, name, json.dumps(config or {}))
        self.is_model = autoscaler in (Model, None)
        self.patience = 40 if self.is_model else 180
        self.stand_ins_path = f"/api/v1/namespaces/{self.release.name}/pods"
        rig.callback(self.plane.call, "DELETE", self.stand_ins_path)
        rig.callback(remove_signs, self.plane)

    def start(
        self,
        *pools,
        consolidates=False,
        has_webhook=True,
        has_controllers=True,
        webhook=None,
        model=None,
        **autoscaling,
    ):
        """Of the pools, the model tries the first first."""
        rig, plane, port = self.rig, self.plane, free_port()
        config = yaml.safe_load(self.release.files["extender.yaml"]) | {"webhook": webhook}
        config["autoscaling"] |= (QUICK if self.is_model else {}) | autoscaling
        certificate, key = plane.certificate("webhook")
        flags = f"--webhook-listen=127.0.0.1:{port}", f"--webhook-cert-file={certificate}", f"--webhook-key-file={key}"
        self.extender = ForkedExtender(plane.folder, "--kubeconfig", self.release.kubeconfig, *flags, config=config)
        rig.adopt(self.extender, wait=False)
        if has_webhook:
            plane.create(registration := self.release.registration(port))
            rig.callback(plane.delete, registration)
        if has_controllers:
            rig.enter_context(plane.controller_manager())
        if self.kind:
            self.autoscaler = rig.enter_context(self.kind(plane, pools, consolidates, **model or {}))
        rig.enter_context(Kubelets(plane))
        wiring = self.release.scheduler_config(self.extender.ready().url) | {"leaderElection": {"leaderElect": False}}
        rig.enter_context(plane.scheduler(wiring | {"podMaxBackoffSeconds": 1} if self.is_model else wiring))
        if self.kind and config["autoscaling"].get("enabled", "auto") == "auto":
            self.until(lambda: f"{self.kind.name} is running" in self.extender.log())

    def nodes(self):
        return {one["metadata"]["name"]: one for one in self.plane.call("GET", NODES)["items"]}

    def bought(self):
        labels = (node["metadata"]["labels"] for node in self.nodes().values())
        return Counter(one["pool"] for one in labels if GROUP in one)

    def placed(self, label="pool"):
        pods, nodes = self.plane.pods("web"), self.nodes()
        labels = (nodes.get(pod["spec"].get("nodeName"), {}).get("metadata", {}).get("labels", {}) for pod in pods)
        return Counter(one.get(label, "pending") for one in labels)

    def reasons(self):
        waiting = (pod for pod in self.plane.pods("web") if "nodeName" not in pod["spec"])
        return Counter(pod["status"].get("conditions", [{}])[0].get("reason") for pod in waiting)

    def stand_ins(self):
        return self.plane.call("GET", self.stand_ins_path)["items"]

    def tainted(self):
        return {name for name, node in self.nodes().items() if TAINT in str(node["spec"].get("taints"))}

    def leftovers(self):
        nodes = [name for name, node in self.nodes().items() if "scheduler-extender/kept" in str(node["metadata"])]
        hidden = [one for one in self.plane.call("GET", ALL_PODS)["items"] if "AwaitingNode" in str(one["status"])]
        return [*nodes, *self.tainted(), *(one["metadata"]["name"] for one in self.stand_ins() + hidden)]

    def until(self, check):
        def state():
            return f"placed {self.placed()}, bought {self.bought()}, {len(self.stand_ins())} stand-ins"

        return until(check, self.patience, state)

    def linger(self):
        """For the autoscaler to do whatever else it will."""
        time.sleep(2.5 if self.is_model else 25)

    def expect(self, placed, fewest, beyond=0):
        self.until(lambda: self.placed() == placed and not self.stand_ins())
        self.linger()
        bought, fewest = self.bought(), Counter(fewest)
        print(f"bought {dict(bought)}; the fewest is {dict(fewest)}")
        assert bought.total() <= fewest.total() + beyond + (not self.is_model), bought
        assert self.placed() == placed
