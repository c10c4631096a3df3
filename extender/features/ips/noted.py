"""The annotations by which a snapshot's nodes keep what their sources came to, as it holds none of those."""

from typing import TypeVar

import msgspec

from extender.features.ips.cni.detection import Finding
from extender.features.ips.limit import MOST, Limit
from extender.kube import objects

LIMIT_ANNOTATION = "scheduler-extender/ip-limit"  # the strictest
SOURCE_ANNOTATION = "scheduler-extender/ip-source"  # what was detected, with its own limit

T = TypeVar("T")


class Noted(objects.Struct):
    pods: int
    source: str
    basis: str = ""
    only_for: tuple[str, ...] = ()
    is_disputed: bool = False

    @classmethod
    def of(cls, source: str, limit: Limit) -> "Noted":
        return cls(limit.pods, source, limit.basis, limit.only_for, limit.is_disputed)

    @property
    def limit(self) -> Limit:
        return Limit(max(min(self.pods, MOST), 0), self.basis, only_for=self.only_for, is_disputed=self.is_disputed)


class Detected(objects.Struct):
    finding: Finding
    stated: Noted | None = None


def written(note: Noted | Detected) -> str:
    return msgspec.json.encode(note).decode()


def _read(node: objects.Node, key: str, kind: type[T]) -> T | None:
    try:
        text = node.metadata.annotations.get(key)
        return None if text is None else msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"annotation {key} is ignored: {error}") from None


def detected_on(node: objects.Node) -> Detected | None:
    """Raises ValueError."""
    return _read(node, SOURCE_ANNOTATION, Detected)


def limit_of(node: objects.Node) -> Limit | None:
    """Raises ValueError."""
    noted = _read(node, LIMIT_ANNOTATION, Noted)
    if noted is None or noted.source == "terway":  # whose own annotation is on the node
        return None
    return noted.limit._replace(basis=f"{noted.source}, {noted.basis}")
