"""The spec of a ResourcePolicy, validated."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import orjson
from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from extender.base.documents import Model
from extender.base.values import Duration
from extender.kube import objects
from extender.kube.quantity import Quantity, amount
from extender.kube.selectors import Selector, allows, requirements_of
from extender.state.nodes.nodes import ZONE_LABEL
from extender.state.nodes.spot import CAPACITY_TYPE, CapacityType, excludes
from extender.state.pods.pods import DELETION_COST, PREVIOUS_COST, PREVIOUS_LABELS, UNIT_ANNOTATION

MAX_UNITS = 64
WAIT_LABEL = "k8s.aliyun.com/resource-policy-wait-for-ecs-scaling"
COMPUTE_CLASS = "alibabacloud.com/compute-class"
COMPUTE_QOS = "alibabacloud.com/compute-qos"
CLASS_DEFAULTS = {COMPUTE_CLASS: "general-purpose", COMPUTE_QOS: "default"}

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_WORD = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_WORD}(\.{_WORD})*/)?{_NAME}")
_MOST_ANNOTATION_BYTES = 256 * 2**10  # on a pod, by the API server
# A binding gets these past the API server's checks, and a wrong one then fails every later write to the pod.
_CHECKED_AT_CREATION = (
    "container.apparmor.security.beta.kubernetes.io/",
    "container.seccomp.security.alpha.kubernetes.io/",
    "seccomp.security.alpha.kubernetes.io/pod",
    "scheduler.alpha.kubernetes.io/tolerations",
    "kubernetes.io/config.mirror",
)


def _valid_keys(pairs: dict[str, str]) -> dict[str, str]:
    """Checked here, as the API server would otherwise refuse every binding of the unit."""
    for key in pairs:
        if not _KEY.fullmatch(key):
            raise ValueError(f"expected a key such as example.com/name, got {key!r:.80}")
    return pairs


def _valid_values(labels: dict[str, str]) -> dict[str, str]:
    for key, value in labels.items():
        if value and not re.fullmatch(_NAME, value):
            raise ValueError(f"{key}: expected a label value, got {value!r:.80}")
    return labels


def _valid_size(annotations: dict[str, str]) -> dict[str, str]:
    if sum(len(f"{key}{value}".encode()) for key, value in annotations.items()) > _MOST_ANNOTATION_BYTES:
        raise ValueError("expected no more than the 256 KiB that a pod can carry")
    return annotations


def _count_or_percentage(value: Any) -> Any:
    text = str(value).strip()
    if isinstance(value, int | float | str) and re.fullmatch(r"\+?[0-9]{1,18}(\.0*)?", text):
        return int(text.partition(".")[0])
    if (found := re.fullmatch(r"(100|[0-9]{1,2}(?:\.[0-9]{1,2})?) ?%", text)) is None:
        raise ValueError(f"expected a count such as 6, or a percentage up to 100 such as 30%, got {value!r:.60}")
    return f"{found[1]}%"


def _valid_label_key(key: str) -> str:
    _valid_keys({key: ""})
    return key


def _why_left_out(annotation: str) -> str | None:
    if annotation in (DELETION_COST, UNIT_ANNOTATION, PREVIOUS_COST, PREVIOUS_LABELS):
        return "the extender sets it"
    return "it can only be set when a pod is created" if annotation.startswith(_CHECKED_AT_CREATION) else None


def _one_spelling(name: Any) -> Any:
    return "LackResourceAndNoTerminating" if name == "LackResourceAndNoterminating" else name


_Labels = Annotated[dict[str, str], AfterValidator(_valid_keys), AfterValidator(_valid_values)]
_Annotations = Annotated[dict[str, str], AfterValidator(_valid_keys), AfterValidator(_valid_size)]
_Waiting = Literal[
    "LackResourceOrExceedMax", "ExceedMax", "TimeoutOrExceedMax", "LackResourceAndNoTerminating", "Timeout"
]


class _Open(Model):
    """Unknown fields are kept, so that the status can name them."""

    model_config = ConfigDict(extra="allow")


class Unit(_Open):
    resource: Literal["ecs", "elastic", "eci", "acs"] | None = None
    node_selector: dict[str, str] = Field(default_factory=dict)
    capacity_type: CapacityType | None = None
    max: Annotated[int | str, BeforeValidator(_count_or_percentage)] | None = None
    max_resources: dict[str, Quantity] = Field(default_factory=dict)
    pod_labels: _Labels = Field(default_factory=dict)
    pod_annotations: _Annotations = Field(default_factory=dict)

    @model_validator(mode="after")
    def _valid_quantities(self) -> Self:
        try:
            self.resource_caps  # noqa: B018
        except ValueError as error:
            raise ValueError(f"maxResources.{error}") from None
        return self

    @model_validator(mode="after")
    def _has_nodes_of_its_type(self) -> Self:
        if self.capacity_type and self.is_virtual:
            raise ValueError(f"capacityType: a virtual node has none, so it does not go with resource {self.resource}")
        if excludes(requirements_of(objects.LabelSelector(self.node_selector)), self.capacity_type):
            raise ValueError(f"capacityType: no {self.capacity_type} node could match the unit's nodeSelector")
        return self

    @cached_property
    def selector(self) -> dict[str, str]:
        """Of the labels in our model of a node."""
        return self.node_selector | ({CAPACITY_TYPE: self.capacity_type} if self.capacity_type else {})

    @cached_property
    def resource_caps(self) -> dict[str, int]:
        return {resource: amount(resource, quantity) for resource, quantity in self.max_resources.items()}

    @cached_property
    def count(self) -> int | None:
        return self.max if isinstance(self.max, int) else None

    @cached_property
    def share(self) -> int | None:
        """In hundredths of a percent, so that rounding up is exact."""
        return round(float(self.max.removesuffix("%")) * 100) if isinstance(self.max, str) else None

    def share_of(self, pods: int) -> int:
        assert self.share is not None
        return -(-self.share * pods // 10_000)

    @property
    def is_capped(self) -> bool:
        return self.max is not None or bool(self.max_resources)

    @property
    def is_virtual(self) -> bool:
        return self.resource in ("eci", "acs")

    @property
    def awaits_scaling(self) -> bool:
        return self.resource == "elastic" or self.pod_labels.get(WAIT_LABEL) == "true"

    @cached_property
    def labels(self) -> dict[str, str]:
        """What is written on the unit's pods."""
        stated = {key: value for key, value in self.pod_labels.items() if key != WAIT_LABEL}
        return (CLASS_DEFAULTS if self.resource == "acs" else {}) | stated

    @cached_property
    def annotations(self) -> dict[str, str]:
        """Likewise."""
        return {key: value for key, value in self.pod_annotations.items() if not _why_left_out(key)}

    @cached_property
    def fingerprint(self) -> str:
        """Names the unit by what it selects and writes, so it outlasts new caps and a new order."""
        identity = [self.resource, self.selector, self.labels, self.pod_annotations]
        return hashlib.sha256(orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)).hexdigest()[:10]

    @cached_property
    def can_take_pods(self) -> bool:
        """Not if it is closed, or selects by what no label can be, which the API server would refuse as affinity."""
        try:
            _valid_values(_valid_keys(self.node_selector))
        except ValueError:
            return False
        return self.count != 0

    def takes_node(self, labels: Mapping[str, str], is_virtual: bool) -> bool:
        right_kind = self.resource is None or self.is_virtual == is_virtual
        return right_kind and self.selector.items() <= labels.items()

    def __str__(self) -> str:
        pairs = (f"{key}={value}" for key, value in (self.node_selector | self.pod_labels).items())
        return " ".join(filter(None, (self.resource, self.capacity_type, *pairs))) or "any node"


class WhenTryNextUnits(_Open):
    policy: Annotated[_Waiting, BeforeValidator(_one_spelling)] = "LackResourceOrExceedMax"
    timeout: Duration = 900


class ScaleIn(_Open):
    balance_by: Annotated[str, AfterValidator(_valid_label_key)] | None = None


class Expression(Model):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


def _label_selector(labels: dict[str, str], expressions: Iterable[Expression]) -> objects.LabelSelector:
    return objects.LabelSelector(
        labels, tuple(objects.Requirement(one.key, one.operator, one.values) for one in expressions)
    )


class NamespaceSelector(Model):
    """Closed, as a misspelt key would select every namespace."""

    match_labels: dict[str, str] = Field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()


class PolicySpec(_Open):
    selector: dict[str, str] = Field(default_factory=dict)
    match_expressions: tuple[Expression, ...] = ()
    strategy: Literal["prefer", "required"] = "prefer"
    units: Annotated[list[Unit], Field(min_length=1, max_length=MAX_UNITS)]
    match_label_keys: tuple[str, ...] = ()
    ignore_previous_pod: bool = False
    ignore_terminating_pod: bool = True
    preempt_policy: Literal["AfterAllUnits", "BeforeNextUnit"] = "AfterAllUnits"
    when_try_next_units: WhenTryNextUnits = WhenTryNextUnits()
    scale_in: ScaleIn = ScaleIn()

    @field_validator("selector", mode="before")
    @classmethod
    def _is_flat(cls, selector: Any) -> Any:
        if isinstance(selector, dict) and isinstance(selector.get("matchLabels"), dict):
            raise ValueError("expected the labels themselves, with no matchLabels around them")
        return selector

    @model_validator(mode="after")
    def _labels_keep_pods_selected(self) -> Self:
        for index, unit in enumerate(self.units):
            for key, value in unit.labels.items():
                terms = self.pod_selector.match_expressions
                is_still_selected = self.selector.get(key, value) == value and allows(terms, {key: value})
                if not is_still_selected or key in self.match_label_keys:
                    by = "matchLabelKeys" if is_still_selected else "selector or matchExpressions"
                    raise ValueError(f"units[{index}].podLabels: {key} would change how pods are selected by {by}")
        return self

    @cached_property
    def pod_selector(self) -> objects.LabelSelector:
        return _label_selector(self.selector, self.match_expressions)

    @cached_property
    def namespace_terms(self) -> Selector:
        return ()

    @cached_property
    def has_shares(self) -> bool:
        return any(unit.share is not None for unit in self.units)

    @cached_property
    def balance_by(self) -> str | None:
        """An order that kept only the shares could leave all of a workload in one zone."""
        return self.scale_in.balance_by or (ZONE_LABEL if self.has_shares else None)

    @cached_property
    def orders_scale_in(self) -> bool:
        return self.balance_by is not None

    def not_honoured(self) -> Iterator[str]:
        """What the spec asks for and does not get."""
        waiting = self.when_try_next_units
        sections: dict[str, Model] = {"": self, "whenTryNextUnits.": waiting, "scaleIn.": self.scale_in}
        sections |= {f"units[{index}].": unit for index, unit in enumerate(self.units)}
        for prefix, section in sections.items():
            yield from (f"{prefix}{key} is not supported" for key in section.model_extra or ())
        for index, unit in enumerate(self.units):
            for key in filter(_why_left_out, unit.pod_annotations):
                yield f"units[{index}].podAnnotations: {key} is left out, as {_why_left_out(key)}"
        for index, one in enumerate(self.match_expressions):
            if one.operator == "In" and not one.values:
                yield f"matchExpressions[{index}].values is empty, so no pod is selected"
        if waiting.policy == "Timeout":
            yield "whenTryNextUnits.policy Timeout is not supported, and acts as TimeoutOrExceedMax"
        if not waiting.policy.startswith("Timeout") and waiting.timeout != WhenTryNextUnits().timeout:
            yield "whenTryNextUnits.timeout applies only to the policy TimeoutOrExceedMax"
        if any(unit.resource == "acs" for unit in self.units[:-1]):
            if waiting.policy.startswith("Timeout"):
                yield "whenTryNextUnits.timeout does not apply to acs units"
            if self.preempt_policy == "BeforeNextUnit":
                yield "preemptPolicy BeforeNextUnit does not apply to acs units"


class ClusterPolicySpec(PolicySpec):
    namespace_selector: NamespaceSelector = NamespaceSelector()

    @model_validator(mode="after")
    def _selects_what_was_meant(self) -> Self:
        for index, one in enumerate(self.namespace_selector.match_expressions):
            if bool(one.values) != (one.operator in ("In", "NotIn")):
                wanted = "none" if one.values else "at least one"
                raise ValueError(
                    f"namespaceSelector.matchExpressions[{index}].values: expected {wanted} for {one.operator}"
                )
        return self

    @cached_property
    def namespace_terms(self) -> Selector:
        selector = self.namespace_selector
        return requirements_of(_label_selector(selector.match_labels, selector.match_expressions))
