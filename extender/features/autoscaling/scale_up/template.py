"""What a pod asks of a new node, as the spec of a stand-in. Nothing else of the pod is copied."""

from collections.abc import Iterator, Mapping
from itertools import islice, product

import msgspec

from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.marks import IP_TAINT
from extender.features.autoscaling.scale_up import causes, obstacles, stand_ins
from extender.features.autoscaling.scale_up.apart import Apart
from extender.features.autoscaling.scale_up.disks import Disks, Volumes
from extender.features.autoscaling.scale_up.obstacles import EXPENDABLE_BELOW, MOST_TERMS, Inexpressible
from extender.features.autoscaling.scale_up.spread import Domains, is_held_back, most_on_a_new_node
from extender.features.autoscaling.scale_up.stand_ins import StandIn
from extender.features.cache import locality
from extender.features.cache.config import CacheConfig
from extender.kube import objects
from extender.kube.convert import convert
from extender.kube.objects import Json, LabelSelector, PodAffinityTerm, Requirement, SpreadConstraint
from extender.kube.selectors import allows, contradicts, requirements_of
from extender.state import HOSTNAME_LABEL, STAND_IN, Cluster, Pod, Unit, reduce_pod
from extender.state.nodes import spot

Term = tuple[Requirement, ...]

_DEFAULTED = "cpu", "memory", "ephemeral-storage"  # a LimitRange fills in any that is left out
_INERT = {
    "schedulerName": stand_ins.SCHEDULER,
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "terminationGracePeriodSeconds": 0,
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
}
_INERT_CONTAINER = {
    "name": "stand-in",
    "imagePullPolicy": "Never",
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
}


def _open_to_new_nodes(selector: objects.NodeSelector) -> list[Term]:
    def names_a_node(term: objects.NodeSelectorTerm) -> bool:
        by_label = (one for one in term.match_expressions if one.key == HOSTNAME_LABEL)
        return any(one.operator == "In" for one in (*term.match_fields, *by_label))

    terms = (term for term in selector.node_selector_terms if term.match_expressions or term.match_fields)
    return [term.match_expressions for term in terms if not names_a_node(term)]


def _terms(cluster: Cluster, pod: Pod, disks: Disks) -> list[Term]:
    """A new node must meet one of them."""
    required, tiers = pod.spec.affinity.node_affinity.required, cluster.config[CacheConfig].required
    selectors = [*([required] if required else []), *disks.selectors]
    demands = list(map(_open_to_new_nodes, selectors))
    if not all(demands) or HOSTNAME_LABEL in pod.spec.node_selector:
        raise Inexpressible("it, or its volume, is tied to certain nodes")
    for dataset in locality.needs_of(cluster, pod).required if tiers else ():
        wide = (tier for tier in tiers if tier != HOSTNAME_LABEL and not locality.label_of(dataset, tier))
        demands.append([(one,) for tier in wide if (one := locality.requirement_of(cluster.nodes, dataset, tier))])
        if not demands[-1]:
            raise Inexpressible(f"no new node would have the cache of {dataset.key}")
    terms = [sum(parts, ()) for parts in islice(product(*demands), MOST_TERMS + 1)]
    if len(terms) > MOST_TERMS:
        raise Inexpressible(f"its node affinity and volumes make more than {MOST_TERMS} alternatives")
    return terms


class StandInTemplate:
    """Raises Inexpressible."""

    def __init__(self, cluster: Cluster, pod: Pod, group: str, volumes: Volumes, now: float) -> None:
        obstacles.check(cluster, pod)
        self._cluster = cluster
        self._pod = pod
        self._siblings = LabelSelector({STAND_IN: group})
        self.disks = Disks(cluster, pod, volumes)
        self._apart = Apart(cluster, pod, group)
        self._terms = [term + self._apart.requirements for term in _terms(cluster, pod, self.disks)]
        self.not_carried = causes.not_carried(pod)
        self._is_held_back = is_held_back(cluster, pod, now)
        self.domains = Domains(cluster, pod, lambda key, value: bool(self._terms_beside({key: value})))

    def _terms_beside(self, labels: Mapping[str, str]) -> list[Term]:
        """Those that a node with these labels could meet."""
        if contradicts(self._pod.spec.node_selector, labels):
            return []
        return [term for term in self._terms if allows(term, labels)]

    def spec_for(self, unit: Unit | None, domain: str) -> Json | None:
        """None if no new node there could take the pod."""
        own, of_unit = self._pod.spec, unit.node_selector if unit else {}
        place = {self.domains.key: domain} if domain else {}
        selector = own.node_selector | place | of_unit
        terms = self._terms_beside(selector | of_unit) if place.items() <= selector.items() else []
        terms = self._of_capacity_type(unit.capacity_type if unit else None, terms, selector)
        if not terms or HOSTNAME_LABEL in selector or (unit and unit.is_virtual):
            return None
        terms = [term + self._not_virtual(unit) for term in terms]
        required = objects.NodeSelector(tuple(map(objects.NodeSelectorTerm, terms))) if all(terms) else None
        wishes = objects.NodeAffinity(required, own.affinity.node_affinity.preferred)
        apart = objects.PodAffinity(tuple(self._anti_affinity()))
        image = self._cluster.config[AutoscalingConfig].image
        spec = {
            "containers": [_INERT_CONTAINER | {"image": image, "resources": self._resources()}],
            "nodeSelector": selector,
            "affinity": objects.Affinity(wishes, pod_anti_affinity=apart),
            "tolerations": [one for one in own.tolerations if not (self._pod.needs_ip and one.key == IP_TAINT.key)],
            "topologySpreadConstraints": list(self._spread(domain)),
        }
        return _INERT | msgspec.json.decode(msgspec.json.encode(spec), type=Json)

    def _of_capacity_type(self, wanted: str | None, terms: list[Term], selector: dict[str, str]) -> list[Term]:
        stated, demands = (
            requirements_of(LabelSelector(selector)),
            spot.terms_for(wanted, self._cluster.nodes.labels.values),
        )
        return [term + demand for term in terms if not spot.excludes(stated + term, wanted) for demand in demands]

    def _not_virtual(self, unit: Unit | None) -> Term:
        key, value = next(iter(self._cluster.config.policy.virtual_node_selector.items()))
        is_needed = unit and unit.resource and self._cluster.nodes.virtual.any()
        return (Requirement(key, "NotIn", (value,)),) if is_needed else ()

    def _resources(self) -> Json:
        asked = {name: amount for name, amount in self._pod.resources.requests.items() if amount and name != "pods"}
        requests = dict.fromkeys(_DEFAULTED, "0")
        requests |= {name: f"{amount}m" if name == "cpu" else str(amount) for name, amount in asked.items()}
        return {"requests": requests, "limits": requests}

    def _anti_affinity(self) -> Iterator[PodAffinityTerm]:
        pod = self._pod
        yield from self._apart.terms
        for one in pod.spec.hard_spread if self._is_held_back else ():
            if one.topology_key == HOSTNAME_LABEL and (selector := one.selector_for(pod.labels)):
                yield PodAffinityTerm(selector, HOSTNAME_LABEL, (pod.namespace,))

    def _spread(self, domain: str) -> Iterator[Json]:
        """A spread counts only its own namespace, so the stand-ins spread among themselves."""
        for one in self._pod.spec.topology_spread_constraints:
            if not (domain and one.topology_key == self.domains.key):
                yield self._among_siblings(one)

    def _among_siblings(self, one: SpreadConstraint) -> Json:
        by_node = one.topology_key == HOSTNAME_LABEL and one in self._pod.spec.hard_spread
        return {
            "topologyKey": one.topology_key,
            "whenUnsatisfiable": one.when_unsatisfiable,
            "labelSelector": self._siblings,
            "maxSkew": most_on_a_new_node(self._cluster, self._pod, one) if by_node else one.max_skew,
            "nodeAffinityPolicy": "Ignore" if by_node else "Honor",
        } | ({"minDomains": one.min_domains} if one.min_domains > 1 else {})


def manifest_of(stand_in: StandIn, namespace: str, spec: Json) -> Json:
    metadata = {
        "name": stand_in.name,
        "namespace": namespace,
        "labels": stand_ins.labels_of(stand_in.note.group),
        "annotations": {STAND_IN: msgspec.json.encode(stand_in.note).decode()},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def alteration(sent: Pod, stored: Pod) -> str:
    """What admission has changed in a stand-in, so that it no longer asks for its pod's node."""
    changes = {
        "scheduler": stored.scheduler != sent.scheduler,
        "node": bool(stored.node),
        "priority": stored.priority < EXPENDABLE_BELOW,
    }
    if stored.pending:
        old, new = sent.spec, stored.spec
        changes |= {
            "scheduling gates": bool(new.scheduling_gates),
            "node selector": new.node_selector != old.node_selector,
            "node affinity": new.affinity.node_affinity.required != old.affinity.node_affinity.required,
        }
    return next((part for part, is_changed in changes.items() if is_changed), "")


def record_of(stand_in: StandIn, namespace: str, spec: Json) -> Pod:
    return reduce_pod(convert(manifest_of(stand_in, namespace, spec), objects.Pod))
