"""Random clusters, profiles and pods, with every kind of thing that kube-scheduler scores."""

import os
from random import Random

from tests.support import build
from tests.support.build import PREFERRED, REQUIRED, ZONE

HOST, RACK = "kubernetes.io/hostname", "rack"
NAMESPACES = {"default": {}, "blue": {"team": "x"}, "green": {"team": "y"}}
_SCORES_INIT_IMAGES = os.environ.get("TEST_KUBERNETES") != "1.29"
PLUGINS = "TaintToleration", "NodeAffinity", "PodTopologySpread", "InterPodAffinity", "ImageLocality"
OWNERS = {
    ("ReplicaSet", "web-v1"): {"app": "web", "pod-template-hash": "v1"},
    ("ReplicaSet", "web-v2"): {"app": "web", "pod-template-hash": "v2"},
    ("ReplicaSet", "bare"): {"app": "bare"},
    ("StatefulSet", "db"): {"app": "db"},
    ("ReplicationController", "old"): {"app": "old"},
}
APPS = "a", "b", "c", "web", "db"
IMAGES = {f"example.com/image-{index}:latest": 2**20 * size for index, size in enumerate((20, 300, 900, 2500, 5000))}


class Case:
    def __init__(self, seed, pods):
        self.random = random = Random(seed)
        self.nodes = [self._node(f"n{index}") for index in range(random.randint(4, 24))]
        self.profiles = [{"schedulerName": "default-scheduler"}, self._profile("second"), self._profile("third")]
        self.owners = [self._owner(namespace, *owner) for namespace in NAMESPACES for owner in OWNERS]
        self.services = [self._service(index) for index in range(random.randint(2, 8))]
        names = [one["metadata"]["name"] for one in self.nodes]
        self.running = [self._pod(f"old-{index}", random.choice(names)) for index in range(random.randint(0, 30))]
        self.terminating = self._some(self.running, 0.15)
        self.pending = [self._pod(f"new-{index}") for index in range(pods)]

    def _maybe(self, chance):
        return self.random.random() < chance

    def _some(self, items, chance):
        return [one for one in items if self._maybe(chance)]

    def _few(self, make, most=3):
        return [make() for _ in range(self.random.randint(1, most))]

    def _node(self, name):
        pick = self.random.choice
        labels = {ZONE: pick("uuuvvw"), RACK: pick("12345"), "disk": pick(["ssd", "hdd"]), "age": pick("159")}
        soft = [{"key": key, "value": pick("pq"), "effect": "PreferNoSchedule"} for key in ("spot", "old", "slow")]
        taints = self._some(soft, 0.15) + self._some([{"key": "hard", "effect": "NoSchedule"}], 0.1)
        size = {"cpu": pick([16, 32, 64]), "memory": pick(["64Gi", "256Gi"])}
        node = build.node(name, dict(self._some(labels.items(), 0.9)), taints=taints, **size)
        images = [{"names": [name, f"{name}-too"], "sizeBytes": size} for name, size in IMAGES.items()]
        return node | {"status": node["status"] | {"images": self._some(images, 0.4)}}

    def _owner(self, namespace, kind, name):
        labels = OWNERS[kind, name]
        is_core = kind == "ReplicationController"
        template = {"metadata": {"labels": labels}, "spec": build.pod(name)["spec"]}
        spec = {"replicas": 0, "selector": labels if is_core else {"matchLabels": labels}, "template": template}
        metadata = {"name": name, "namespace": namespace}
        return {"apiVersion": "v1" if is_core else "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}

    def _service(self, index):
        selector = dict(self._some([("app", self.random.choice(APPS)), ("tier", self.random.choice("fg"))], 0.7))
        return build.service(f"s{index}", selector, namespace=self._namespace())

    def _namespace(self):
        return self.random.choice(["default"] * 4 + [*NAMESPACES])

    def _node_term(self):
        pick = self.random.choice
        return pick(
            [
                build.is_in(ZONE, *self.random.sample("uvw", pick([1, 2]))),
                build.is_in("disk", "ssd"),
                {"matchExpressions": [{"key": RACK, "operator": "NotIn", "values": [pick("123")]}]},
                {"matchExpressions": [{"key": "age", "operator": pick(["Gt", "Lt"]), "values": ["4"]}]},
                {
                    "matchExpressions": [
                        {"key": key, "operator": pick(["Exists", "DoesNotExist"])} for key in ("age", RACK)
                    ]
                },
                {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [pick(["n0", "n3"])]}]},
                {},
            ]
        )

    def _node_preference(self):
        return {"weight": self.random.randint(1, 100), "preference": self._node_term()}

    def _selector(self):
        pick = self.random.choice
        return pick(
            [
                *({"matchLabels": {"app": app}} for app in APPS),
                {"matchLabels": {"tier": pick("fg")}},
                build.is_in("app", *self.random.sample(APPS, 2)),
                {"matchExpressions": [{"key": "tier", "operator": "DoesNotExist"}]},
                {"matchLabels": {"app": "db"}} | build.is_in("apps.kubernetes.io/pod-index", "0", "1"),
                pick([{}, None]),
            ]
        )

    def _pod_term(self):
        scopes = [{"namespaces": ["blue", "default"]}, {"namespaceSelector": {}}]
        scopes += [{"namespaces": ["green"], "namespaceSelector": {"matchLabels": {"team": "x"}}}]
        term = {"labelSelector": self._selector(), "topologyKey": self.random.choice([HOST, HOST, ZONE, RACK])}
        return term | self.random.choice([{}] * 5 + scopes)

    def _pod_preference(self):
        return {"weight": self.random.randint(1, 100), "podAffinityTerm": self._pod_term()}

    def _constraints(self, *, are_own):
        constraints = []
        for key in self.random.sample([HOST, ZONE, RACK], self.random.randint(1, 2)):
            one = {"topologyKey": key, "maxSkew": self.random.randint(1, 4), "whenUnsatisfiable": "ScheduleAnyway"}
            one |= dict(self._some([("nodeAffinityPolicy", "Ignore"), ("nodeTaintsPolicy", "Honor")], 0.25))
            if are_own:
                one["labelSelector"] = self._selector()
                one |= {"whenUnsatisfiable": "DoNotSchedule"} if self._maybe(0.15) else {}
                one |= {"matchLabelKeys": ["pod-template-hash"]} if one["labelSelector"] and self._maybe(0.2) else {}
            constraints.append(one)
        return constraints

    def _profile(self, name):
        args = {
            "NodeAffinity": {"addedAffinity": {PREFERRED: self._few(self._node_preference)}},
            "PodTopologySpread": {"defaultingType": "List", "defaultConstraints": self._constraints(are_own=False)},
            "InterPodAffinity": {
                "hardPodAffinityWeight": self.random.choice([0, 1, 30, 100]),
                "ignorePreferredTermsOfExistingPods": self._maybe(0.3),
            },
        }
        weights = [{"name": one, "weight": self.random.randint(0, 6)} for one in self._some(PLUGINS, 0.4)]
        plugins = {self.random.choice(["multiPoint", "score"]): {"enabled": weights}}
        if off := {self.random.choice(PLUGINS)} - {one["name"] for one in weights} if self._maybe(0.3) else None:
            plugins["score"] = plugins.get("score", {}) | {"disabled": [{"name": off.pop()}]}
        config = [{"name": plugin, "args": given} for plugin, given in self._some(args.items(), 0.6)]
        return {"schedulerName": name, "plugins": plugins, "pluginConfig": config}

    def _affinity(self):
        kinds = [
            ("nodeAffinity", PREFERRED, 0.3, lambda: self._few(self._node_preference)),
            ("nodeAffinity", REQUIRED, 0.1, lambda: {"nodeSelectorTerms": [build.is_in(ZONE, "u", "v")]}),
            ("podAffinity", PREFERRED, 0.12, lambda: self._few(self._pod_preference, 2)),
            ("podAffinity", REQUIRED, 0.06, lambda: [self._pod_term()]),
            ("podAntiAffinity", PREFERRED, 0.15, lambda: self._few(self._pod_preference, 2)),
        ]
        affinity = {}
        for side, strength, chance, make in kinds:
            if self._maybe(chance):
                affinity.setdefault(side, {})[strength] = make()
        return affinity

    def _container(self, name):
        pick = self.random.choice
        image = pick([*IMAGES, "example.com/image-3", "example.com/image-4:latest-too", "nowhere"])
        requests = {"cpu": pick(["10m", "250m", "500m"]), "memory": pick(["64Mi", "1Gi"])}
        return {"name": name, "image": image, "resources": {"requests": requests}}

    def _pod(self, name, node=None):
        pick, meta = self.random.choice, {"namespace": self._namespace()}
        labels = {"app": pick("abc")} | dict(self._some([("tier", pick("fg"))], 0.7))
        if self._maybe(0.45):
            owner = pick([*OWNERS])
            labels = OWNERS[owner] | {"tier": "f"}
            labels |= {"apps.kubernetes.io/pod-index": pick("0123")} if owner[0] == "StatefulSet" else {}
            meta |= build.owned_by(*owner)
            meta["ownerReferences"][0] |= {"apiVersion": "v1"} if owner[0] == "ReplicationController" else {}
        elif self._maybe(0.2):
            meta |= build.owned_by("Job", "batch")
        tolerations = [
            {"key": "spot", "operator": "Exists"},
            {"key": "old", "value": "p", "effect": "PreferNoSchedule"},
        ]
        tolerations += [
            {"key": "slow", "operator": "Exists", "effect": "NoSchedule"},
            {"key": "hard", "operator": "Exists"},
        ]
        spec = {
            "containers": [self._container(f"c{index}") for index in range(pick([1, 1, 2]))],
            "initContainers": self._some([self._container("init")], 0.2) * _SCORES_INIT_IMAGES,
            "affinity": self._affinity(),
            "tolerations": self._some(tolerations, 0.3),
            "topologySpreadConstraints": self._constraints(are_own=True) if self._maybe(0.25) else [],
            "nodeSelector": dict(self._some([("disk", "ssd")], 0.1)),
            "schedulerName": pick([one["schedulerName"] for one in self.profiles] + ["default-scheduler"]),
            "terminationGracePeriodSeconds": 600,
        }
        return build.pod(name, labels, on=node, meta=meta, **spec)
