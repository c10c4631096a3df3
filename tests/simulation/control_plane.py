"""The API server with what the leader's controllers need: selectors, evictions, metrics and our webhooks."""

from copy import deepcopy
from functools import reduce

import msgspec

from extender.features.feature import AdmissionRequest, Features
from extender.server.new_pods import patch_for
from tests.simulation.api import SERVED, Api, merged
from tests.simulation.clock import EPOCH
from tests.simulation.scheduler import is_terminating, name_of
from tests.support import build


def condition_of(item, kind):
    return next((one for one in item.get("status", {}).get("conditions", ()) if one["type"] == kind), {})


def reason_of(pod):
    return condition_of(pod, "PodScheduled").get("reason")


def is_ready(pod):
    return condition_of(pod, "Ready").get("status") == "True" and not is_terminating(pod)


def is_released(pod):
    return "scheduler-extender/release" in pod["metadata"].get("annotations", {})


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app")


def _field(item, path):
    steps = ["source", "component"] if path == "source" else path.split(".")
    return reduce(lambda part, step: part.get(step, {}), steps, item) or ""


def _meets(selector, value_of):
    terms = (term.partition("=") for term in selector.split(",") if term)
    return all((value_of(key.rstrip("!")) == value) != key.endswith("!") for key, _, value in terms)


def _patched(item, operations):
    item = deepcopy(item)
    for operation in msgspec.json.decode(msgspec.json.encode(operations)):
        *steps, last = (one.replace("~1", "/") for one in operation["path"].split("/")[1:])
        parent = reduce(lambda part, step: part[int(step) if isinstance(part, list) else step], steps, item)
        if last == "-":
            parent.append(operation["value"])
        else:
            parent[last] = operation["value"]
    return item


class ControlPlane(Api):
    served = *SERVED, "daemonsets", "replicasets", "deployments"
    served += "recommendationprofiles", "recommendations", "horizontalpodautoscalers"

    def __init__(self, loop):
        super().__init__(loop)
        self.webhook_servers = list  # returns the extenders that the webhooks' Service leads to
        self.pod_load, self.other_load = 0.8, {}  # in cores: of each running pod, and by node of all else
        self.grace, self.on_eviction = 0, []
        self.answered = []  # each call that has arrived, and when

    def selects(self, call, item):
        metadata = item["metadata"]
        return (
            call.namespace in ("", metadata.get("namespace"))
            and _meets(call.query.get("fieldSelector", ""), lambda path: _field(item, path))
            and _meets(call.query.get("labelSelector", ""), metadata.get("labels", {}).get)
        )

    def answer(self, call):
        self.answered.append((call, self.loop.now))
        if call.group == "metrics.k8s.io":
            return self._list(call, self._node_readings() if call.plural == "nodes" else self._pod_readings())
        if call.subresource == "eviction":
            return self.evict(call), {}
        if call.verb == "create" and not call.name:
            call.body = merged({"metadata": {"namespace": call.namespace}, "status": {}}, call.body)
        return super().answer(call)

    def _change(self, call, item):
        if call.verb == "delete":
            self.delete(call.plural, call.name)
            return 200, item
        if call.subresource != "status" or call.group:
            return super()._change(call, item)
        is_dry = "dryRun" in call.query
        new = self._with_status(item, call.body["status"])
        if call.plural == "pods":
            new = self._admit_status(item, new, call.query.get("fieldManager", ""), is_dry)
        return 200, new if is_dry else self._store(call.plural, item, new)

    def set_status(self, name, status):
        if old := self.objects["pods"].get(name):
            self._store("pods", old, self._admit_status(old, self._with_status(old, status), "kube-scheduler", False))

    def _store(self, plural, old, new):
        return old if new == old else self._publish(plural, "MODIFIED", new)

    def _with_status(self, item, status):
        """Conditions are merged by their type."""
        conditions = {one["type"]: one for one in item["status"].get("conditions", ())}
        for one in status.get("conditions", ()):
            since = {"lastTransitionTime": build.stamp(EPOCH + self.loop.now)}
            conditions[one["type"]] = conditions.get(one["type"], since) | one
        kept = [one for one in conditions.values() if "$patch" not in one]
        return merged(item, {"status": status | {"conditions": kept}})

    def _webhook_cluster(self):
        """None if no replica answers, and then the webhooks fail open."""
        up = (one for one in self.webhook_servers() if one and one.is_alive and one.paused_until <= self.loop.now)
        return next((one.replica.cluster for one in up if not one.replica.stale_reason()), None)

    def _admit_status(self, old, new, manager, is_dry):
        if (cluster := self._webhook_cluster()) is None:
            return new
        review = {"uid": "", "operation": "UPDATE", "object": new, "oldObject": old, "dryRun": is_dry}
        request = msgspec.convert(review | {"options": {"fieldManager": manager}}, AdmissionRequest)
        return _patched(new, [one for feature in cluster[Features] for one in feature.mutate_status(request)])

    def admit(self, pod):
        cluster = self._webhook_cluster()
        return self.create("pods", _patched(pod, patch_for(cluster, "default", pod)) if cluster else pod)

    def evict(self, call):
        """Returns the status."""
        if (pod := self.objects["pods"].get(call.name)) is None:
            return 404
        if not call.body["deleteOptions"]["preconditions"].items() <= pod["metadata"].items():
            return 409
        if is_terminating(pod):
            return 201
        if refusal := is_ready(pod) and self._refusal(app_of(pod)):
            return refusal
        for listener in self.on_eviction:
            listener(call, pod)
        self.terminate(call.name, self.grace)
        return 201

    def _refusal(self, app):
        specs = [one["spec"] for one in self.objects["poddisruptionbudgets"].values()]
        budgets = [spec for spec in specs if spec["selector"]["matchLabels"] == {"app": app}]
        if len(budgets) != 1:
            return 500 if budgets else None
        return None if self.disruptions_allowed(budgets[0]) else 429

    def disruptions_allowed(self, budget):
        app = budget["selector"]["matchLabels"]["app"]
        wanted = self.objects["replicasets"].get(f"{app}-1", {"spec": {}})["spec"].get("replicas", 0)
        needed = budget["minAvailable"] if "minAvailable" in budget else wanted - budget["maxUnavailable"]
        return max(sum(map(is_ready, self.pods(app))) - needed, 0)

    def pods(self, app):
        return [pod for pod in self.objects["pods"].values() if app_of(pod) == app and not is_terminating(pod)]

    def running(self, node=None):
        pods = (pod for pod in self.objects["pods"].values() if "podIP" in pod["status"])
        return [pod for pod in pods if node in (None, pod["spec"]["nodeName"])]

    def _node_readings(self):
        for name in self.objects["nodes"]:
            cores = self.other_load.get(name, 0) + self.pod_load * len(self.running(name))
            yield build.reading(name, f"{cores:.3f}", at=EPOCH + self.loop.now) | {"window": "5s"}

    def _pod_readings(self):
        for pod in self.running():
            reading = build.pod_reading(name_of(pod), self.pod_load, at=EPOCH + self.loop.now)
            yield merged(reading, {"metadata": {"labels": pod["metadata"]["labels"]}})
