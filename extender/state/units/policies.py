"""All ResourcePolicies: which one governs a pod, and in which unit each bound pod sits."""

from collections import Counter
from collections.abc import Container, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
import pydantic

from extender.base.documents import describe
from extender.kube import objects
from extender.kube.selectors import contradicts
from extender.state.nodes.nodes import Nodes
from extender.state.pods.pods import STAND_IN, Pod
from extender.state.units.namespaces import covers
from extender.state.units.policy import Policy, PolicyUnit, carries_marks_of
from extender.state.units.policy_spec import ClusterPolicySpec, PolicySpec
from extender.state.units.selectors import rules_out_all

# A pod bound this recently may still be waiting for its unit's labels, from us or from a previous process.
MARKING_WINDOW = 300

_Shelf = tuple[str, tuple[str, str] | None]  # a namespace, and one label of a selector


class Invalid(NamedTuple):
    """A policy that has never been valid."""

    selector: objects.LabelSelector  # as far as it can be read
    error: str


def parse_policy(source: objects.ResourcePolicy) -> Policy:
    """Raises ValueError with what is wrong."""
    try:
        spec = (PolicySpec if source.namespace else ClusterPolicySpec).model_validate(source.spec or {})
    except pydantic.ValidationError as error:
        raise ValueError(describe(error)) from None
    metadata = source.metadata
    return Policy(source.namespace, metadata.name, objects.epoch(metadata.creation_timestamp), spec, source)


def _last_valid(source: objects.ResourcePolicy, known: Policy | None) -> Policy | None:
    """The later of the one that we have seen, and the one that the status holds."""
    match source.status:
        case {"lastValidSpec": str(text), "observedGeneration": int(generation)}:
            if known is None or known.source.metadata.generation < generation:
                with suppress(ValueError, RecursionError):
                    spec = msgspec.json.decode(text)
                    is_known = known is not None and known.source.spec == spec
                    return known if is_known else parse_policy(msgspec.structs.replace(source, spec=spec))
    return known


def policy_in_force(source: objects.ResourcePolicy, known: Policy | None) -> tuple[Policy | None, str]:
    """And its fault. A bad edit must not free the pods of their caps, so the last valid spec then stays."""
    known = known if known and known.source.metadata.uid == source.metadata.uid else None
    try:
        policy = known if known and known.source.spec == source.spec else parse_policy(source)
        return policy, "; ".join(policy.spec.not_honoured())
    except ValueError as error:
        last = _last_valid(source, known)
        return last, f"{'the last valid spec stays in force' if last else 'the policy is ignored'}: {error}"


def intended_selector(source: objects.ResourcePolicy) -> objects.LabelSelector:
    match source.spec:
        case {"selector": {"matchLabels": dict(labels)}} | {"selector": dict(labels)}:
            return objects.LabelSelector(labels)
    return objects.LabelSelector()


def _node_labels_of(policy: Policy) -> list[str]:
    balance_by = policy.spec.balance_by
    return [key for unit in policy.spec.units for key in unit.selector] + ([balance_by] if balance_by else [])


class Policies:
    def __init__(self, nodes: Nodes, schedulers: Container[str], virtual_nodes: Mapping[str, str]) -> None:
        self.version = 0  # rises whenever a policy comes, goes or changes
        self._schedulers = schedulers
        self._nodes = nodes
        self._virtual_nodes = virtual_nodes  # their selector
        self._shelves: dict[_Shelf, list[Policy]] = {}
        self._shelf_of: dict[str, _Shelf] = {}
        self.sources: dict[str, objects.ResourcePolicy] = {}  # broken ones too, for their status
        self.valid: dict[str, Policy] = {}
        self.namespaces: dict[str, dict[str, str]] = {}  # their labels
        self._of_the_cluster: list[Policy] = []
        self._covering: dict[str, list[Policy]] = {}  # those, by namespace
        self.invalid: dict[str, dict[str, Invalid]] = {}  # by namespace and name
        self.unit_of: dict[Pod, PolicyUnit] = {}
        self._waiting: dict[Pod, Policy] = {}
        self.deciding_labels = Counter(
            virtual_nodes.keys()
        )  # the node labels that can move a pod to another unit or domain

    def replace(self, key: str, policy: Policy | None) -> Policy | None:
        """Returns the policy that had the key before."""
        self.version += 1
        if old := self.valid.pop(key, None):
            self.deciding_labels.subtract(_node_labels_of(old))
            self._unshelve(old)
        if policy:
            self.deciding_labels.update(_node_labels_of(policy))
            self.valid[key] = policy
            self._shelve(policy)
        return old

    def _shelve(self, policy: Policy) -> None:
        """Under its rarest label, so that a look-up meets few policies however many there are."""
        if not policy.namespace:
            self._of_the_cluster.append(policy)
            self._covering.clear()
            return
        choices: list[_Shelf] = [(policy.namespace, pair) for pair in policy.spec.selector.items()]
        shelf = min(choices or [(policy.namespace, None)], key=lambda one: len(self._shelves.get(one, ())))
        self._shelves.setdefault(shelf, []).append(policy)
        self._shelf_of[policy.key] = shelf

    def _unshelve(self, policy: Policy) -> None:
        if not policy.namespace:
            self._of_the_cluster.remove(policy)
            self._covering.clear()
            return
        shelf = self._shelf_of.pop(policy.key)
        self._shelves[shelf].remove(policy)
        if not self._shelves[shelf]:
            del self._shelves[shelf]

    def covering(self, namespace: str) -> list[Policy]:
        """The policies of the cluster that are known to select it."""
        if (found := self._covering.get(namespace)) is None:
            labels = self.namespaces.get(namespace)
            found = [one for one in self._of_the_cluster if covers(one.spec.namespace_terms, namespace, labels)]
            self._covering |= {} if labels is None else {namespace: found}
        return found

    def label_namespace(self, name: str, labels: dict[str, str] | None) -> list[Policy]:
        """None if it is gone. Returns the policies that have gained or lost it."""
        before = self.covering(name)
        self._covering.pop(name, None)
        self.namespaces.pop(name, None)
        self.namespaces |= {} if labels is None else {name: labels}
        changed = list(set(before) ^ set(self.covering(name)))
        self.version += bool(changed)
        return changed

    def awaits_namespace(self, pod: Pod) -> bool:
        """Whether a policy of the cluster may select it by labels of its namespace that we have not read."""
        if pod.namespace in self.namespaces:
            return False
        selecting = (one for one in self._of_the_cluster if one.selects(pod.labels))
        return any(covers(one.spec.namespace_terms, pod.namespace, None) is None for one in selecting)

    def note_invalid(self, key: str, invalid: Invalid | None) -> None:
        namespace, _, name = key.rpartition("/")
        others = {other: one for other, one in self.invalid.pop(namespace, {}).items() if other != name}
        if now_invalid := others | ({name: invalid} if invalid else {}):
            self.invalid[namespace] = now_invalid

    def matching(self, namespace: str, labels: Mapping[str, str]) -> list[Policy]:
        """The winner comes first."""
        found = [
            policy
            for pair in (None, *labels.items())
            for policy in self._shelves.get((namespace, pair), ())
            if policy.selects(labels)
        ]
        if self._of_the_cluster and STAND_IN not in labels:
            found += (policy for policy in self.covering(namespace) if policy.selects(labels))
        return sorted(found, key=lambda policy: policy.precedence) if len(found) > 1 else found

    def governing(self, pod: Pod) -> Policy | None:
        """A unit's labels do not hand a pod over to another policy, or the first one's cap would never fill."""
        if not self.valid or pod.is_tied_to_its_node:
            return None
        found = self.matching(pod.namespace, pod.labels)
        for policy in found[1:]:
            if pod.unit_annotations.unit_id in policy.unit_ids:
                own_labels = policy.own_labels(policy.unit_ids.index(pod.unit_annotations.unit_id), pod.labels)
                return next(iter(self.matching(pod.namespace, own_labels)), policy)
        # Whoever wrote a policy for the whole cluster has not seen this pod, and would leave it no node at all.
        return next(
            (one for one in found if one.namespace or not rules_out_all(pod, one.spec, self._virtual_nodes)), None
        )

    def add_waiting(self, pod: Pod) -> None:
        if not pod.terminating and (policy := self.governing(pod)):
            self._waiting[pod] = policy
            policy.count_waiting(pod, 1)

    def remove_waiting(self, pod: Pod) -> None:
        if policy := self._waiting.pop(pod, None):
            policy.count_waiting(pod, -1)

    def unassign(self, pod: Pod) -> PolicyUnit | None:
        if unit := self.unit_of.pop(pod, None):
            unit.policy.count_member(unit.position, pod, -1)
        return unit

    def assign(self, pod: Pod, promised: str | None, now: float) -> None:
        """`promised` is the ID of the unit that we chose for the pod, if we remember one."""
        policy = self.governing(pod)
        if policy and (index := self._unit_of(policy, pod, promised, now)) is not None:
            self.unit_of[pod] = policy.units[index]
            policy.count_member(index, pod, 1)

    def scale_in_unit(self, pod: Pod) -> PolicyUnit | None:
        """For scale-in order: its place, or if it lacks every unit's labels, the first unit on its node."""
        if pod in self.unit_of or not (policy := self.governing(pod)):
            return self.unit_of.get(pod)
        return next((policy.units[index] for index in self.units_on(policy, pod.row)), None)

    def units_on(self, policy: Policy, row: int) -> list[int]:
        labels, is_virtual = self._nodes.details[row].labels, bool(self._nodes.virtual[row])
        return [index for index, unit in enumerate(policy.spec.units) if unit.takes_node(labels, is_virtual)]

    def _unit_of(self, policy: Policy, pod: Pod, promised: str | None, now: float) -> int | None:
        units, unit_id = policy.spec.units, pod.unit_annotations.unit_id
        if not self._nodes.present[pod.row]:
            return next((index for index, one in enumerate(policy.unit_ids) if one == (unit_id or promised)), None)
        on_node = self.units_on(policy, pod.row)
        for index in on_node:
            if policy.unit_ids[index] == (unit_id or promised):
                return index
        carried = [index for index in on_node if carries_marks_of(pod, units[index])]
        unmarked_since = now - MARKING_WINDOW if pod.scheduler in self._schedulers else 0  # we mark only our own
        if not carried and not unit_id and (pod.scheduled or 0) >= max(policy.created, unmarked_since, 1):
            carried = [index for index in on_node if not contradicts(units[index].labels, pod.labels)]
        elif not unit_id and len(carried) > 1:
            carried = [index for index in carried if units[index].labels.items() <= pod.labels.items()] or carried
        return policy.first_with_room(carried, pod)
