"""The rights that a config needs. The chart's roles, the doctor and the reference are all made from them."""

from typing import NamedTuple

from extender.kube import resources
from extender.state import CoreConfig

_READS = {"get", "list", "watch"}
SHADOW, WEBHOOK = "serve.shadow=true", "serve.webhook=true"  # facts beside the config's


class Permission(NamedTuple):
    """It goes by facts, such as `ip.sources=auto`: a key of the config, and its value or one of them."""

    verbs: str
    resource: resources.Resource
    purpose: str
    subresource: str = ""
    names: tuple[str, ...] = ()
    when: tuple[str, ...] = ()  # all of these, each with any alternatives after a `|`
    unless: tuple[str, ...] = ()
    is_namespaced: bool = False  # to that of the stand-ins

    @property
    def obstacles(self) -> tuple[str, ...]:
        return self.unless if _READS.issuperset(self.verbs.split()) else (*self.unless, SHADOW)

    def is_needed(self, facts: set[str]) -> bool:
        return facts.isdisjoint(self.obstacles) and not any(facts.isdisjoint(one.split("|")) for one in self.when)


def _facts_in(path: str, value: object) -> set[str]:
    if isinstance(value, dict):
        return {fact for key, inner in value.items() for fact in _facts_in(f"{path}.{key}".lstrip("."), inner)}
    return {f"{path}={str(one).lower()}" for one in (value if isinstance(value, tuple) else [value])}


def facts_of(config: CoreConfig) -> set[str]:
    return _facts_in("", config.model_dump(by_alias=True))


def to_evict(purpose: str, when: tuple[str, ...], unless: tuple[str, ...] = ()) -> Permission:
    return Permission(
        "create", resources.PODS, purpose, "eviction", when=when, unless=(*unless, "rebalance.dryRun=true")
    )


CORE_PERMISSIONS = (
    Permission("get list watch", resources.PODS, "Placing pods"),
    *(Permission("list watch", one, "Placing pods") for one in (resources.NODES, resources.PVCS)),
    *(Permission("list watch", one, "Placing pods") for one in (resources.POLICIES, resources.CLUSTER_POLICIES)),
    *(
        Permission("list watch", one, "Where a pod could go")
        for one in (resources.NAMESPACES, resources.DEVICE_CLASSES)
    ),
    *(
        Permission("list watch", one, "Where a pod could go")
        for one in (resources.STORAGE_CLASSES, resources.STORAGE_CAPACITIES)
    ),
    Permission("list watch", resources.SERVICES, "Spreading"),
    Permission("list watch", resources.BUDGETS, "Preemption"),
    Permission("patch", resources.PODS, "Retries, and a unit's marks"),
    Permission("create", resources.PODS, "Placing pods", "binding"),
    Permission("create", resources.EVENTS, "Events"),
    Permission("list watch", resources.EVENTS, "Shadow mode", when=(SHADOW,)),
)
