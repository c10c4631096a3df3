"""Label selectors, evaluated on one object's labels."""

import re
from collections.abc import Iterable, Mapping

from extender.kube.objects import LabelSelector, Requirement

Label = tuple[str, str]
Selector = tuple[Requirement, ...]  # unlike a LabelSelector, it can be a key

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")


def satisfies(value: str | None, requirement: Requirement) -> bool:
    """Whether a label's value (None if absent) meets the requirement. An unknown operator matches nothing."""
    match requirement.operator, requirement.values:
        case "In", values:
            return value in values
        case "NotIn", values:
            return value not in values
        case "Exists", _:
            return value is not None
        case "DoesNotExist", _:
            return value is None
        case ("Gt" | "Lt") as operator, [bound] if value and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
            return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
    return False


def selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    return selector.match_labels.items() <= labels.items() and all(
        satisfies(labels.get(requirement.key), requirement) for requirement in selector.match_expressions
    )


def requirements_of(selector: LabelSelector) -> Selector:
    equal = (Requirement(key, "In", (value,)) for key, value in sorted(selector.match_labels.items()))
    return *equal, *selector.match_expressions


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(satisfies(labels.get(one.key), one) for one in selector)


def needed_labels(selector: Selector) -> list[Label]:
    """Every match has all of these, so an index can be searched by any."""
    return [(one.key, one.values[0]) for one in selector if one.operator == "In" and len(one.values) == 1]


def allows(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    """Whether a node that has these labels, and any others, could meet them."""
    return all(satisfies(labels[one.key], one) for one in requirements if one.key in labels)


def contradicts(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return any(labels.get(key, value) != value for key, value in selector.items())
