"""How one kind of object enters and leaves the cluster model."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from extender.kube import objects
from extender.kube.nesting import pruned
from extender.kube.resources import Address, Resource

T = TypeVar("T", bound=objects.Object)
V = TypeVar("V")
Put = Callable[[T, float], None]


class Optional(NamedTuple):
    """For a handler that we can do without."""

    loss: str  # what follows while it cannot be read
    set_readable: Callable[[bool], object] = lambda _: None
    patience: float = 3  # how long all pods wait for it; after that, only those that depend on it do
    is_asked_for: bool = False  # by the config, so that its absence is a fault too
    is_probe: bool = False  # `auto` only looks whether it is there, so being forbidden to look is no fault


@dataclass(frozen=True)
class EventHandler(Generic[T]):
    resource: Resource
    kind: type[T]
    put: Put[T]  # raises ValueError for an object that cannot be used
    drop: Callable[[str, float], object]
    held: Callable[[], Collection[str]]
    key: Callable[[T], str] = lambda item: item.key
    salvage: Callable[[msgspec.Raw], T] | None = None  # enough of an unreadable object to keep the limits
    part: Address | None = None  # unless all objects of the kind are wanted
    optional: Optional | None = None
    is_saved: bool = True  # a snapshot holds its objects, and not just what they come to
    label: str = ""  # tells it from another handler of its kind

    @property
    def name(self) -> str:
        """In the log and in metrics."""
        return self.label or self.resource.plural

    @property
    def address(self) -> Address:
        return self.part or self.resource.at()

    def read(self, raw: msgspec.Raw) -> T:
        """Raises ValueError. Of all our objects, only a policy keeps parts of any shape."""
        is_open = issubclass(self.kind, objects.ResourcePolicy)
        return msgspec.json.decode(pruned(bytes(raw)) if is_open else raw, type=self.kind)


def by_name(item: objects.Object) -> str:
    """The key of an object that has no namespace."""
    return item.metadata.name


def only_metadata(kind: type[T]) -> Callable[[msgspec.Raw], T]:
    return lambda raw: kind(msgspec.json.decode(raw, type=objects.Object).metadata)


def kept_in(
    known: dict[str, V], resource: Resource, kind: type[T], value: Callable[[T], V], **more: Any
) -> EventHandler[T]:
    """A handler that only keeps a value for each object."""

    def put(item: T, _now: float) -> None:
        known[handler.key(item)] = value(item)

    handler = EventHandler(resource, kind, put, lambda key, _: known.pop(key, None), known.keys, **more)
    return handler
