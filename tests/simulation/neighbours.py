"""Models of the workload controllers, the kubelets and Cluster Autoscaler. None of them ever fails."""

import itertools
from collections import Counter, defaultdict

from extender.kube.deployments import REVISION_ANNOTATION
from tests.simulation.clock import EPOCH
from tests.simulation.control_plane import app_of, is_ready, is_released, reason_of
from tests.simulation.scheduler import is_terminating, name_of
from tests.support import build
from tests.support.cni import failure
from tests.support.limits import ip_limit, pool_of

_SANDBOX_RETRY = _SCAN = 5


def admits(node, pod):
    """By selector, node affinity and taints."""
    spec, labels = pod["spec"], node["metadata"]["labels"]
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(build.REQUIRED) or {"nodeSelectorTerms": [{}]}
    tolerated = {one.get("key") for one in spec.get("tolerations", ())}
    return (
        spec.get("nodeSelector", {}).items() <= labels.items()
        and not node["spec"].get("unschedulable")
        and all(taint["key"] in tolerated for taint in node["spec"]["taints"] if taint["effect"] != "PreferNoSchedule")
        and any(
            all(
                (labels.get(one["key"]) in one["values"]) == (one["operator"] == "In")
                for one in term.get("matchExpressions", ())
            )
            for term in required["nodeSelectorTerms"]
        )
    )


def cores_of(node):
    return int(node["status"]["allocatable"]["cpu"])


def _hash_of(pod):
    return pod["metadata"]["labels"].get("pod-template-hash")


class Budgets:
    """Keeps their status."""

    def __init__(self, api):
        self._api = api
        api.watchers["pods"].append(
            lambda *_: api.objects["poddisruptionbudgets"] and api.loop.happen(0.01, self._count)
        )

    def _count(self):
        for name, budget in list(self._api.objects["poddisruptionbudgets"].items()):
            status = {"disruptionsAllowed": self._api.disruptions_allowed(budget["spec"])}
            self._api.patch("poddisruptionbudgets", name, {"status": status})


class ReplicaSets:
    """One for each app, of a Deployment by that name."""

    def __init__(self, api, random):
        self._api, self._random, self._numbers, self._options = api, random, itertools.count(), {}
        self._revisions = defaultdict(lambda: 1)
        self._released = set()
        api.watchers["pods"].append(self._watch)

    def scale(self, app, replicas, on=(), **options):
        """The first pods are `on` these nodes already."""
        api, name = self._api, f"{app}-1"
        if app not in self._options:
            self._options[app] = options
            spec = {"selector": {"matchLabels": {"app": app}}}
            api.create("replicasets", {"metadata": {"name": name, "namespace": "default"}, "spec": spec})
        api.patch("replicasets", name, {"spec": {"replicas": replicas}})
        api.patch("deployments", app, {"spec": {"replicas": replicas}})
        for node in on:
            api.create("pods", self._new(app, node))
        self._reconcile(app)

    def deploy(self, app, replicas, on=(), max_surge=1, min_ready=0, **options):
        """Likewise, with a Deployment that can be read."""
        spec = {"minReadySeconds": min_ready, "strategy": {"rollingUpdate": {"maxSurge": max_surge}}}
        self._api.create("deployments", {"metadata": {"name": app, "namespace": "default"}, "spec": spec})
        self.scale(app, replicas, on, **options)

    def roll(self, app):
        """Every pod of the ReplicaSet is replaced at once. A released one goes on its return."""
        revision = self._revisions[app] = self._revisions[app] + 1
        self._api.patch("deployments", app, {"metadata": {"annotations": {REVISION_ANNOTATION: str(revision)}}})
        self._reconcile(app)

    def _new(self, app, node=None):
        revision = str(self._revisions[app])
        labels, owner = {"app": app, "pod-template-hash": revision}, build.owned_by("ReplicaSet", f"{app}-{revision}")
        return build.pod(f"{app}-p{next(self._numbers)}", labels, cpu=1, on=node, meta=owner, **self._options[app])

    def _watch(self, _version, kind, pod):
        is_claim_changed = (name_of(pod) in self._released) != is_released(pod)
        (self._released.add if is_released(pod) else self._released.discard)(name_of(pod))
        if (kind == "DELETED" or is_terminating(pod) or is_claim_changed) and app_of(pod) in self._options:
            self._api.loop.happen(self._random.uniform(0.001, 0.1), self._reconcile, app_of(pod))

    def _reconcile(self, app):
        api = self._api
        wanted = api.objects["replicasets"][f"{app}-1"]["spec"]["replicas"]
        owned = [pod for pod in api.pods(app) if "ownerReferences" in pod["metadata"] and _hash_of(pod)]
        pods = [pod for pod in owned if _hash_of(pod) == str(self._revisions[app])]
        pods.sort(
            key=lambda pod: ("nodeName" not in pod["spec"], not is_ready(pod), int(name_of(pod).rpartition("p")[2]))
        )
        for pod in pods[wanted:] + [pod for pod in owned if pod not in pods]:
            api.terminate(name_of(pod), api.grace)
        for _ in range(wanted - len(pods)):
            api.admit(self._new(app))


class Kubelets:
    """`ips` is for the nodes that have fewer than they publish. The pods of `broken` apps get none anywhere."""

    def __init__(self, api):
        self._api, self._seen, self.ips, self.broken = api, set(), {}, set()
        self.unready = set()  # the apps whose new pods start, and never become ready
        api.watchers["pods"].append(self._watch)

    def ips_of(self, name):
        return self.ips.get(name, ip_limit(self._api.objects["nodes"][name]))

    def _watch(self, _version, _kind, pod):
        if "nodeName" in pod["spec"] and name_of(pod) not in self._seen:
            self._seen.add(name_of(pod))
            self._api.loop.happen(1, self._start, name_of(pod))

    def _start(self, name):
        api, now = self._api, EPOCH + self._api.loop.now
        if (pod := api.objects["pods"].get(name)) is None or is_terminating(pod):
            return
        node = pod["spec"]["nodeName"]
        if len(api.running(node)) < self.ips_of(node) and app_of(pod) not in self.broken:
            ready = {"type": "Ready", "status": str(app_of(pod) not in self.unready)}
            api.set_status(name, {"phase": "Running", "podIP": "10.0.0.9", "conditions": [ready]})
        else:
            _tell(api, failure(name, now, name=f"{name}.sandbox", pod_name=name, host=node))
            api.loop.happen(_SANDBOX_RETRY, self._start, name)


def _tell(api, event):
    """An event that is repeated keeps its name."""
    if not api.patch("events", name_of(event), {"lastTimestamp": event["lastTimestamp"]}):
        api.create("events", event)


class Autoscaler:
    """It knows nothing of IPs or policies. `most` is the nodes of each pool, and it likes the last pool best."""

    def __init__(self, api, random, most, **node_options):
        self._api, self._random, self._most, self._options = api, random, most, node_options
        self._coming, self.bought, self.is_running = [], [], True
        api.create("leases", {"metadata": {"name": "cluster-autoscaler", "namespace": "kube-system"}, "spec": {}})
        self._scan()

    def growable(self):
        """A pool whose node is on its way is still growing."""
        sizes = Counter(map(pool_of, self._api.objects["nodes"].values()))
        return [pool for pool, most in self._most.items() if sizes[pool] < most]

    def _scan(self):
        api = self._api
        if not self.is_running:
            return
        api.patch("leases", "cluster-autoscaler", {"spec": {"renewTime": build.stamp(EPOCH + api.loop.now)}})
        pods = list(api.objects["pods"].values())
        taken = Counter(pod["spec"].get("nodeName") for pod in pods)
        for pod in (pod for pod in pods if reason_of(pod) == "Unschedulable" and not is_terminating(pod)):
            nodes = [*api.objects["nodes"].values(), *self._coming]
            fitting = (node for node in nodes if admits(node, pod) and taken[name_of(node)] < cores_of(node))
            if node := next(fitting, None) or self._buy(pod, Counter(map(pool_of, nodes))):
                taken[name_of(node)] += 1
        api.loop.happen(_SCAN, self._scan)

    def _buy(self, pod, sizes):
        pools = (pool for pool, most in reversed(self._most.items()) if sizes[pool] < most)
        offers = (build.node(f"new-{len(self.bought)}", {"pool": pool}, **self._options) for pool in pools)
        if node := next((node for node in offers if admits(node, pod)), None):
            self._coming.append(node)
            self.bought.append(pool_of(node))
            self._api.loop.happen(self._random.uniform(5, 15), self._deliver, node)
        reason, namespace = "TriggeredScaleUp" if node else "NotTriggerScaleUp", pod["metadata"]["namespace"]
        event = {
            "metadata": {"name": f"{name_of(pod)}.{reason}", "namespace": namespace},
            "involvedObject": {"kind": "Pod", "namespace": namespace, "name": name_of(pod), "uid": name_of(pod)},
            "source": {"component": "cluster-autoscaler"},
            "reason": reason,
            "lastTimestamp": build.stamp(EPOCH + self._api.loop.now),
        }
        _tell(self._api, event)
        return node

    def _deliver(self, node):
        self._coming.remove(node)
        self._api.create("nodes", node)
