"""Finds the config that the chart has installed, so that the tools judge as the service does."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from extender.base.documents import parse_yaml, validated
from extender.base.errors import InputError
from extender.features.load.config import PrometheusConfig
from extender.features.registry import Config, read_config
from extender.kube import objects
from extender.kube.client import ApiError, Client, connect
from extender.kube.credentials import is_in_cluster
from extender.kube.resources import CONFIG_MAPS

log = logging.getLogger(__name__)

USUAL_NAME = "scheduler-extender"
_SELECTOR = "scheduler-extender/config=true"
_FILE, _OF_A_LIVE_ONE = "extender.yaml", "scheduler.yaml"
_MOUNTED = Path("/etc/scheduler-extender") / _FILE


def _config_of(found: objects.ConfigMap) -> Config:
    """Raises ValueError."""
    try:
        return validated(next(iter(parse_yaml(found.data.get(_FILE, ""))), {}), Config, Path(_FILE))
    except InputError as error:
        raise ValueError(str(error)) from None


async def _config_maps(client: Client) -> list[objects.ConfigMap]:
    """In any namespace, or with fewer rights in the usual one. A live install comes before a shadow beside it."""
    for namespace in ("", USUAL_NAME):
        with suppress(ApiError):
            listed = await client.items(CONFIG_MAPS.at(namespace), labelSelector=_SELECTOR)
            decoded = (msgspec.json.decode(raw, type=objects.ConfigMap) for raw in listed)
            found = [one for one in decoded if _FILE in one.data]
            return [one for one in found if _OF_A_LIVE_ONE in one.data] or found
    log.warning("the installed config cannot be looked for without the right to list ConfigMaps; pass --config")
    return []


async def config_in(client: Client, namespace: str, name: str) -> Config:
    """Raises ApiError or ValueError."""
    return _config_of(await client.get(CONFIG_MAPS.at(namespace, name), objects.ConfigMap))


def mounted_config(kubeconfig: Path | None, context: str | None) -> Config | None:
    """In our own pod, whose account may not read the ConfigMap."""
    return read_config(_MOUNTED) if is_in_cluster(kubeconfig, context) and _MOUNTED.is_file() else None


def for_this_machine(config: Config) -> Config:
    """Whoever can write a ConfigMap must not make us read a file of this machine, or call a URL from it."""
    source = "auto" if config.load.source == "prometheus" else config.load.source
    load = config.load.model_copy(update={"source": source, "prometheus": PrometheusConfig()})
    return config.model_copy(update={"load": load}) if config.load.prometheus.url else config


async def installed_config(kubeconfig: Path | None, context: str | None) -> Config:
    """The defaults, unless there is exactly one."""
    if mounted := mounted_config(kubeconfig, context):
        return mounted
    async with connect(kubeconfig, context) as client:
        found = await _config_maps(client)
    if len(found) > 1:
        keys = " and ".join(one.key for one in found)
        log.warning("the defaults apply, as %s each hold a config; pass --config", keys)
    if len(found) != 1:
        return Config()
    try:
        config = _config_of(found[0])
    except ValueError as error:
        log.warning("the defaults apply, as the ConfigMap %s cannot be read: %s", found[0].key, error)
        return Config()
    log.info("using the config in the ConfigMap %s", found[0].key)
    if config.load.prometheus.url and config.load.source in ("auto", "prometheus"):
        log.warning("its Prometheus is not asked from here; for that, pass --config")
    return for_this_machine(config)
