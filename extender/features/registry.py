"""Lists the features, and makes of them a config and a cluster."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from extender.base.documents import Model, read_document, validated
from extender.base.errors import InputError
from extender.features.autoscaling.config import AutoscalingConfig
from extender.features.autoscaling.feature import AutoscalingFeature
from extender.features.cache.config import CacheConfig
from extender.features.cache.feature import CacheFeature
from extender.features.feature import Feature, Features
from extender.features.ips.config import IpConfig
from extender.features.ips.feature import IpsFeature
from extender.features.load.config import LoadConfig
from extender.features.load.feature import LoadFeature
from extender.features.overcommit.config import OvercommitConfig
from extender.features.overcommit.feature import OvercommitFeature
from extender.features.permissions import CORE_PERMISSIONS
from extender.features.prices.config import PricesConfig
from extender.features.prices.feature import PricesFeature
from extender.features.prices.price_list import with_price_list
from extender.features.qos.feature import QosFeature
from extender.features.rebalance.config import RebalanceConfig
from extender.features.rebalance.feature import RebalanceFeature
from extender.features.recommend.config import RecommendConfig
from extender.features.recommend.feature import RecommendFeature
from extender.features.resource_policy.feature import ResourcePolicyFeature
from extender.kube.objects import Json
from extender.moves.recent import Moves
from extender.scheduling import Profile
from extender.scheduling.core import CorePlugin
from extender.scheduling.plugin import SUM
from extender.state import Cluster, CoreConfig

FEATURES: tuple[type[Feature], ...] = (
    IpsFeature,
    LoadFeature,
    CacheFeature,
    ResourcePolicyFeature,
    AutoscalingFeature,
    RebalanceFeature,
    PricesFeature,
    RecommendFeature,
    OvercommitFeature,
    QosFeature,
)
# A later step only breaks the ties of those before it. The scorers of one step are added up.
RANKING = (
    "kubelet",
    "rebalancing",
    "cache",
    "earlier tries",
    SUM,
    "spread",
    "pods that got no IP",
    "scale-down",
    "devices",
    "packing",
    "batch room",
    "load",
)
PERMISSIONS = [*CORE_PERMISSIONS, *(one for feature in FEATURES for one in feature.permissions)]
_SECTION_OF_BORROWED_KEY = {"loadAwareThreshold": "load", "loadAwareResourceWeight": "load", "pluginsProfile": "cache"}


class Config(CoreConfig):
    ip: IpConfig = IpConfig()
    load: LoadConfig = LoadConfig()
    cache: CacheConfig = CacheConfig()
    rebalance: RebalanceConfig = RebalanceConfig()
    autoscaling: AutoscalingConfig = AutoscalingConfig()
    prices: PricesConfig = PricesConfig()
    recommend: RecommendConfig = RecommendConfig()
    overcommit: OvercommitConfig = OvercommitConfig()

    @model_validator(mode="before")
    @classmethod
    def _accept_borrowed_keys_at_the_top(cls, data: Any) -> Any:
        for key, section in _SECTION_OF_BORROWED_KEY.items():
            if isinstance(data, dict) and key in data and isinstance(data.get(section) or {}, dict):
                data = dict(data)
                data[section] = (data.get(section) or {}) | {key: data.pop(key)}
        return data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.rebalance.check_against(self.load)
        return self


def read_config(path: Path) -> Config:
    """From an ExtenderConfiguration, or from the ConfigMap of Fluid's webhook."""
    match document := read_document(path):
        case {"kind": "ConfigMap", "data": {"pluginsProfile": profile}}:
            document = {"pluginsProfile": profile}
        case {"kind": "ConfigMap"}:
            raise InputError(
                f"{path}: data.pluginsProfile: this key is required, as only Fluid's ConfigMap is read whole; "
                "from any other, save the config that it holds as a file"
            )
    return validated(document, Config, path)


class _SchedulerConfig(Model, extra="ignore"):
    kind: Literal["KubeSchedulerConfiguration"]
    profiles: tuple[Json, ...] = ()


def with_profiles_of(config: Config, path: Path) -> Config:
    profiles = validated(read_document(path), _SchedulerConfig, path).profiles
    return config.model_copy(update={"profiles": validated({"profiles": profiles}, CoreConfig, path).profiles})


def with_prices_of(config: Config, path: Path | None) -> Config:
    return config.model_copy(update={"prices": with_price_list(config.prices, path)}) if path else config


def new_cluster(config: CoreConfig) -> Cluster:
    cluster = Cluster(config)
    features = cluster.add(Features(feature(cluster) for feature in FEATURES))
    cluster.add(Profile.of([CorePlugin(), cluster.add(Moves(cluster)), *features], RANKING))
    return cluster
