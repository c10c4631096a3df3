"""Takes the names out of a snapshot, and keeps how its objects relate.

Names are built from one another: a ReplicaSet's from its Deployment's, a claim's from its pod's, a cache label from its
dataset's. So each word of each string gets an alias, unless it is known to be Kubernetes' own or a cloud's.
"""

import json
import re
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from extender.features.ips.noted import LIMIT_ANNOTATION, SOURCE_ANNOTATION
from extender.features.load.thresholds import THRESHOLDS_ANNOTATION
from extender.features.prices.prices import INSTANCE_TYPE, PRICE_ANNOTATION
from extender.state.nodes.nodes import RAW_ALLOCATABLE_ANNOTATION
from extender.state.pods import pods
from extender.tools.origin import ORIGIN

_PLAIN_WORDS = frozenset(files(__package__).joinpath("plain_words.txt").read_text().split())
_WORD = re.compile(r"\d{1,3}(?:[-.]\d{1,3}){3}(?!\d)|[^\W_]+")  # an address is one word
_SHORT_NUMBER = re.compile(r"[0-9]{1,6}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
_OF_AMOUNTS = {"requests", "limits", "allocatable", "capacity", "overhead", "usage", "allocatedResources"}
_OF_AMOUNTS |= {"target", "originalTarget", "maxResources"}
_OF_NAMES = {"labels", "annotations", "matchLabels", "nodeSelector", "selector", "podLabels", "podAnnotations"}
_OF_NAMES |= {"namespaceSelector"}
_AMOUNTS = {"capacity", "maximumVolumeSize", "window", "timeout", "max", "maxUnavailable", "minAvailable", "currency"}
_AMOUNTS |= {
    PRICE_ANNOTATION,
    THRESHOLDS_ANNOTATION,
    RAW_ALLOCATABLE_ANNOTATION,
    pods.DELETION_COST,
    pods.PREVIOUS_COST,
}
_DROPPED = {"message", "podCIDR", "podCIDRs", "mounts", pods.UNIT_ANNOTATION, pods.UNIT_AFFINITY, pods.STAND_IN}

Spelling = Callable[[str], str]


def _respelled(value: Any, spell: Spelling, key: str = "") -> Any:
    if isinstance(value, list):
        return [_respelled(one, spell, key) for one in value]
    if key in (LIMIT_ANNOTATION, SOURCE_ANNOTATION):  # these hold JSON of our own making
        return json.dumps(_respelled(json.loads(value), spell))
    if isinstance(value, str):
        return value if key in _AMOUNTS or _TIME.fullmatch(value) else spell(value)
    if not isinstance(value, dict):
        return value
    if key in _OF_AMOUNTS:
        return {spell(name): amount for name, amount in value.items()}
    kept = {name: one for name, one in value.items() if name not in _DROPPED}
    if key in _OF_NAMES and all(isinstance(one, str) for one in kept.values()):  # a label may be called `max`
        return {spell(name): _respelled(one, spell, name * ("/" in name)) for name, one in kept.items()}
    return {name: _respelled(one, spell, name) for name, one in kept.items()}


def anonymised(snapshot: dict[str, Any]) -> dict[str, Any]:
    """The aliases sort as the words did, so that ties fall the same way, and nothing leads back from them."""
    items, words = snapshot["items"], set[str]()
    kinds = (one["metadata"].get("labels", {}).get(INSTANCE_TYPE, "") for one in items if one["kind"] == "Node")
    plain = _PLAIN_WORDS.union(*map(_WORD.findall, kinds))

    def note(text: str) -> str:
        words.update(_WORD.findall(text))
        return text

    _respelled(items, note)
    hidden = sorted(word for word in words - plain if not _SHORT_NUMBER.fullmatch(word))
    aliases = {word: f"x{number:0{len(str(len(hidden)))}}" for number, word in enumerate(hidden)}
    items = _respelled(items, lambda text: _WORD.sub(lambda word: aliases.get(word[0], word[0]), text))
    for one in items:
        if one["kind"] == ORIGIN.kind:
            one["metadata"]["name"] = "anonymised"
    return snapshot | {"items": items}
