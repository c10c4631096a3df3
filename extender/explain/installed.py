"""Finds the config that the chart has installed, so that the tools judge as the service does."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec

from extender.config import Config, PrometheusConfig
from extender.documents import parse_yaml
from extender.kube import objects
from extender.kube.client import ApiError, Client, connect
from extender.kube.resources import CONFIG_MAPS

log = logging.getLogger(__name__)

_USUAL_NAME = "scheduler-extender"
_SELECTORS = "scheduler-extender/config=true", f"app.kubernetes.io/name={_USUAL_NAME}"  # 0.1.0 has only the second
_FILE = "extender.yaml"


class _ConfigMap(objects.Object):
    data: dict[str, str] = {}


async def _config_maps(client: Client) -> list[_ConfigMap]:
    """In any namespace, or with fewer rights in the usual one."""
    for namespace in ("", _USUAL_NAME):
        with suppress(ApiError):
            listed = [
                raw for one in _SELECTORS for raw in await client.items(CONFIG_MAPS.at(namespace), labelSelector=one)
            ]
            found = (msgspec.json.decode(raw, type=_ConfigMap) for raw in listed)
            return list({one.key: one for one in found if _FILE in one.data}.values())
    log.warning("the installed config cannot be looked for without the right to list ConfigMaps; pass --config")
    return []


def _for_this_machine(config: Config) -> Config:
    """Whoever can write a ConfigMap must not make us read a file of this machine, or call a URL from it."""
    if config.load.source != "prometheus":
        return config
    log.warning("load is read from metrics-server instead of its Prometheus; for that, pass --config")
    load = config.load.model_copy(update={"source": "metrics-server", "prometheus": PrometheusConfig()})
    return config.model_copy(update={"load": load})


async def installed_config(kubeconfig: Path | None, context: str | None) -> Config:
    """The defaults, unless there is exactly one."""
    async with connect(kubeconfig, context) as client:
        found = await _config_maps(client)
    if len(found) > 1:
        log.warning(
            "the defaults apply, as %s each hold a config; pass --config", " and ".join(one.key for one in found)
        )
    if len(found) != 1:
        return Config()
    try:
        config = Config.model_validate(next(iter(parse_yaml(found[0].data[_FILE])), {}))
    except ValueError as error:
        log.warning("the defaults apply, as the ConfigMap %s cannot be read: %s", found[0].key, error)
        return Config()
    log.info("using the config in the ConfigMap %s", found[0].key)
    return _for_this_machine(config)
