"""Label selectors, evaluated on one object's labels."""

import re
from collections.abc import Iterable, Mapping

from extender.kube.objects import LabelSelector, Requirement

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


def allows(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    """Whether a node that has these labels, and any others, could meet them."""
    return all(satisfies(labels[one.key], one) for one in requirements if one.key in labels)


def contradicts(selector: Mapping[str, str], labels: Mapping[str, str]) -> bool:
    return any(labels.get(key, value) != value for key, value in selector.items())
