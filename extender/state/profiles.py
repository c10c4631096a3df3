"""What the profiles of a KubeSchedulerConfiguration say about scoring."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from extender.kube.convert import convert
from extender.kube.objects import Json, NodeAffinity, SpreadConstraint, Struct

_DEFAULT_WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "ImageLocality": 1,
}
_LEFT_OUT = "NodeResourcesFit", "NodeResourcesBalancedAllocation"  # load takes their place


class _Plugin(Struct, forbid_unknown_fields=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0, lt=2**31)] = 0


class _PluginSet(Struct, forbid_unknown_fields=True):
    enabled: tuple[_Plugin, ...] = ()
    disabled: tuple[_Plugin, ...] = ()


class _Plugins(Struct):
    multi_point: _PluginSet = msgspec.field(default_factory=_PluginSet)
    score: _PluginSet = msgspec.field(default_factory=_PluginSet)


class _PluginConfig(Struct, forbid_unknown_fields=True):
    name: str
    args: dict[str, Any] = {}


class _Profile(Struct, forbid_unknown_fields=True):
    scheduler_name: str = "default-scheduler"
    percentage_of_nodes_to_score: int = 0
    plugins: _Plugins = msgspec.field(default_factory=_Plugins)
    plugin_config: tuple[_PluginConfig, ...] = ()


class Args(Struct):
    """Those of NodeAffinity, PodTopologySpread and InterPodAffinity together."""

    added_affinity: NodeAffinity = NodeAffinity()
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[SpreadConstraint, ...] = ()
    hard_pod_affinity_weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 1
    ignore_preferred_terms_of_existing_pods: bool = False


class SchedulerProfile(NamedTuple):
    name: str
    weights: Mapping[str, int]  # of the score plugins that are on
    args: Args
    unknown: list[str]  # score plugins that we cannot stand in for
    packs: bool  # it asks for MostAllocated


def read_profile(written: Json) -> SchedulerProfile:
    """Raises ValueError."""
    profile, weights = convert(written, _Profile), _DEFAULT_WEIGHTS
    for plugins in (profile.plugins.multi_point, profile.plugins.score):
        disabled = {one.name for one in plugins.disabled}
        weights = {name: weight for name, weight in weights.items() if disabled.isdisjoint((name, "*"))}
        weights |= {one.name: one.weight or 1 for one in plugins.enabled}
    known = (one.args for one in profile.plugin_config if one.name in _DEFAULT_WEIGHTS)
    try:
        args = convert({key: value for one in known for key, value in one.items()}, Args)
    except ValueError as error:
        raise ValueError(f"pluginConfig: {error}") from None
    unknown = [one.name for one in profile.plugins.score.enabled if one.name not in (*_DEFAULT_WEIGHTS, *_LEFT_OUT)]
    packs = any("MostAllocated" in str(one.args.get("scoringStrategy")) for one in profile.plugin_config)
    return SchedulerProfile(profile.scheduler_name, weights, args, unknown, packs)


class SchedulerProfiles(dict[str, SchedulerProfile]):
    """By scheduler name. The first stands for any other, so that the tools can judge a pod that is not ours yet."""

    def __init__(self, written: Iterable[Json]) -> None:
        super().__init__((one.name, one) for one in map(read_profile, [*written] or [{}]))

    def __missing__(self, name: str) -> SchedulerProfile:
        return next(iter(self.values()))
