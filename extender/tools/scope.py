"""Which objects from files the API server would have listed at an address."""

import re
from collections.abc import Iterator
from typing import Any

from extender.kube.objects import Requirement
from extender.kube.resources import Address
from extender.kube.selectors import satisfies

_TERM = re.compile(r"(!?)\s*([^\s=!,()]+)\s*(?:(==?|!=)\s*([^,\s]*)|(in|notin)\s*\(([^)]*)\))?")


def requirements(selector: str) -> Iterator[Requirement]:
    """Of a label or field selector, as a query spells it."""
    for absent, key, sign, value, word, values in _TERM.findall(selector):
        if sign or word:
            listed = (value,) if sign else tuple(one.strip() for one in values.split(","))
            yield Requirement(key, "NotIn" if sign == "!=" or word == "notin" else "In", listed)
        else:
            yield Requirement(key, "DoesNotExist" if absent else "Exists")


def _field(body: Any, *steps: str) -> str | None:
    for step in steps:
        body = body.get(step) if isinstance(body, dict) else None
    return None if body is None else str(body)


def is_listed_at(address: Address, body: dict[str, Any]) -> bool:
    """For an object of the address's kind."""
    query = dict(address.query)
    labels, fields = (requirements(query.get(key, "")) for key in ("labelSelector", "fieldSelector"))
    return (
        address.namespace in ("", _field(body, "metadata", "namespace") or "default")
        and all(satisfies(_field(body, "metadata", "labels", one.key), one) for one in labels)
        and all(satisfies(_field(body, *one.key.split(".")) or "", one) for one in fields)
    )
