"""Required anti-affinity, from the pod and towards it, for a stand-in that has neither its labels nor its namespace."""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.scale_up.obstacles import MOST_TERMS, Inexpressible
from extender.features.autoscaling.scale_up.stand_ins import labels_of
from extender.kube.objects import LabelSelector, PodAffinityTerm, Requirement
from extender.kube.selectors import selects
from extender.scheduling.neighbours import covers, shunning
from extender.state import HOSTNAME_LABEL, STAND_IN, Cluster, Pod


class Apart:
    """Raises Inexpressible."""

    def __init__(self, cluster: Cluster, pod: Pod, group: str) -> None:
        self._cluster = cluster
        self._pod = pod
        self._labels = labels_of(group)
        self._siblings = LabelSelector({STAND_IN: group})
        repellers = self._repellers()
        self.terms = [*self._own_terms(), *self._against(repellers.pop(HOSTNAME_LABEL, []))]
        if len(self.terms) > MOST_TERMS:
            raise Inexpressible(f"more than {MOST_TERMS} kinds of pod keep away from it")
        self.requirements = tuple(one for key, pods in sorted(repellers.items()) for one in self._beyond(key, pods))

    def _own_terms(self) -> Iterator[PodAffinityTerm]:
        """Against the pods that the real one shuns, and against each other where it shuns its own kind."""
        pod = self._pod
        for term in pod.anti_affinity:
            is_scoped = term.namespaces or term.namespace_selector is not None
            yield self._sparing_stand_ins(term if is_scoped else replace(term, namespaces=(pod.namespace,)))
            if term.label_selector and selects(term.label_selector, pod.labels):
                if (is_at_home := covers(self._cluster, pod, term, pod.namespace)) is None:
                    raise Inexpressible("its anti-affinity turns on its namespace's labels, which cannot be read")
                if is_at_home:
                    yield PodAffinityTerm(self._siblings, term.topology_key)

    def _sparing_stand_ins(self, term: PodAffinityTerm) -> PodAffinityTerm:
        """A term such as "any other tenant" would select them, for the labels that they lack."""
        if not ((selector := term.label_selector) and selects(selector, self._labels)):
            return term
        narrowed = (*selector.match_expressions, Requirement(STAND_IN, "DoesNotExist"))
        return replace(term, label_selector=replace(selector, match_expressions=narrowed))

    def _repellers(self) -> dict[str, list[Pod]]:
        """By topology key, the bound pods that shun the real one, and that it does not shun in turn."""
        cluster, pod, found = self._cluster, self._pod, defaultdict[str, list[Pod]](list)
        home = cluster.config[AutoscalingConfig].namespace or "default"
        for alike in cluster.repellers.values():
            first = next(iter(alike))
            keys = set(shunning(cluster, first, pod.namespace, pod.labels))
            for key in set(shunning(cluster, first, home, self._labels)) - keys:
                if key != HOSTNAME_LABEL or first.is_daemon:  # so it would bar new nodes too
                    raise Inexpressible("another pod's anti-affinity would bar its stand-in, and does not bar the pod")
            for key in keys:
                found[key] += (one for one in alike if key not in shunning(cluster, pod, one.namespace, one.labels))
        return found

    def _beyond(self, key: str, repellers: list[Pod]) -> Iterator[Requirement]:
        value_on = self._cluster.nodes.labels.values.get(key, {})
        if taken := {value_on[one.row] for one in repellers if one.row in value_on}:
            yield Requirement(key, "NotIn", tuple(sorted(taken)))

    def _against(self, repellers: list[Pod]) -> Iterator[PodAffinityTerm]:
        """Karpenter ignores a pod that names hostnames, so a workload is shunned by the labels that its pods share."""
        shared: dict[tuple[str, Hashable], set[tuple[str, str]]] = {}
        for one in repellers:
            pairs = set(one.labels.items())
            shared.setdefault((one.namespace, one.workload or frozenset(pairs)), pairs).intersection_update(pairs)
        daemons = {
            name: [one for one in self._cluster.pods_in[name].difference(repellers) if one.is_daemon]
            for name in {name for name, _ in shared}
        }
        for namespace, labels in sorted({(name, tuple(sorted(pairs))) for (name, _), pairs in shared.items()}):
            selector = LabelSelector(dict(labels))
            if any(selects(selector, one.labels) for one in daemons[namespace]):  # and those come with each new node
                raise Inexpressible("a pod that keeps away from it has no label to tell it from a DaemonSet's pods")
            yield self._sparing_stand_ins(PodAffinityTerm(selector, HOSTNAME_LABEL, (namespace,)))
