"""The `cache` section, which also takes Fluid's profile."""

from typing import Any

from pydantic import model_validator

from extender.base.documents import Model, parse_yaml
from extender.base.values import Name, Percent, Weight


class Tier(Model):
    name: Name
    weight: Weight


def _tiers_of_fluid_profile(profile: Any) -> dict[str, Any]:
    """Fluid nests YAML in strings twice: the profile in its ConfigMap, and the plugin's args in that."""

    def unfold(value: Any) -> Any:
        return next(iter(parse_yaml(value)), {}) if isinstance(value, str) else value

    try:
        plugins = unfold(profile).get("pluginConfig") or []
        found = [unfold(one["args"]) for one in plugins if one["name"] == "NodeAffinityWithCache"]
        return {key: args.get(key) or [] for args in found for key in ("preferred", "required")}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError("pluginsProfile: expected Fluid's profile, with pluginConfig: [{name, args}]") from None


class CacheConfig(Model):
    preferred: tuple[Tier, ...] = (  # the tiers of closeness to a cache, and their points
        Tier(name="fluid.io/node", weight=100),
        Tier(name="topology.kubernetes.io/zone", weight=50),
        Tier(name="topology.kubernetes.io/region", weight=20),
    )
    required: tuple[Name, ...] = ("fluid.io/node",)  # the tiers that satisfy a pod which requires a cache
    avoid_cache_nodes: bool = True  # keep pods with no dataset off cache nodes
    avoid_margin: Percent = 20  # how much busier a cache node looks to those pods, in percent

    @model_validator(mode="before")
    @classmethod
    def _accept_fluid(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "pluginsProfile" not in data:
            return data
        if data.get("preferred") or data.get("required"):
            raise ValueError("set pluginsProfile, or preferred and required, not both")
        rest = dict(data)
        tiers = _tiers_of_fluid_profile(rest.pop("pluginsProfile") or {})
        return rest | tiers
