"""What the chart knows of the config's model: a JSON schema for keys and types. A hook checks the rest.

Pydantic's own schema describes values after they are read. A file holds them before: every scalar counts as its text,
so "65%", "1m30s" and "false" pass, and a blank key is an unset one.
"""

import json
from itertools import chain
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

import durationpy
from pydantic.fields import FieldInfo

from extender.base.documents import Model
from extender.base.values import Threshold, Weight
from extender.features.cache.config import CacheConfig
from extender.features.load.config import LoadConfig, Target
from extender.features.registry import Config
from extender.state.config import Measured

_DIGITS = "[0-9]+(_[0-9]+)*"
_DECIMAL = rf"\s*[-+]?({_DIGITS}\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*"
_UNITS = "|".join(durationpy.duration.units)
_SWITCH = "(?i)^(true|false|t|f|yes|no|y|n|on|off|1|0)$"
_SCALARS = {
    "switch": {"type": ["boolean", "integer", "string"], "pattern": _SWITCH, "minimum": 0, "maximum": 1},
    "switch or auto": {
        "type": ["boolean", "integer", "string"],
        "pattern": _SWITCH.replace("true", "auto|true"),
        "minimum": 0,
        "maximum": 1,
    },
    "whole": {"type": ["integer", "string"], "pattern": rf"^\s*[-+]?{_DIGITS}(\.0+)?\s*$"},
    "number": {"type": ["number", "string"], "pattern": f"^{_DECIMAL}$"},
    "percent": {"type": ["number", "string"], "pattern": f"^{_DECIMAL}%?$"},
    "duration": {
        "type": ["integer", "string"],
        "pattern": rf"^[-+]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)({_UNITS}))+)$",
        "minimum": 0,  # the only number that needs no unit
        "maximum": 0,
    },
    "text": {"type": ["string", "number", "boolean"]},
}
_KNOWN_VALIDATORS = {"seconds", "listed", "_without_sign", "_not_a_share", "_switch_or_auto", "_readable"}
_BOUNDS = "ge", "gt", "le"


def _unwrap(annotation):
    """The bare type, and its constraints and validators by name."""
    if get_origin(annotation) in (Union, UnionType):
        (present,) = set(get_args(annotation)) - {NoneType, Literal["auto"]}
        return _unwrap(present)
    if get_origin(annotation) is not Annotated:
        return annotation, {}
    inner, *notes = get_args(annotation)
    bare, traits = _unwrap(inner)
    for note in chain.from_iterable(one.metadata if isinstance(one, FieldInfo) else [one] for one in notes):
        if hasattr(note, "func"):
            assert note.func.__name__ in _KNOWN_VALIDATORS, f"teach the chart what {note.func.__name__} accepts"
            traits[note.func.__name__] = True
        else:
            found = {name: getattr(note, name) for name in (*_BOUNDS, "min_length", "pattern") if hasattr(note, name)}
            assert found, f"teach the chart what {note} accepts"
            traits |= found
    return bare, traits


def _is_model(bare):
    return get_origin(bare) is None and issubclass(bare, Model)


def _closed(properties, required=()):
    schema = {"type": ["object"], "additionalProperties": False, "properties": properties}
    return schema | ({"required": list(required)} if required else {})


def _or_blank(schema):
    if "enum" in schema:
        return {"enum": [*schema["enum"], None]}
    return schema | {"type": [*schema["type"], "null"]}


def _ack_list(value_key, value):
    entry = _closed({"resourceName": _schema(Measured), value_key: _schema(value)}, ["resourceName", value_key])
    return {"type": ["array", "string", "object", "null"], "items": entry, "maxLength": 0, "maxProperties": 0}


def _borrowed_keys(model):
    ack = {
        "loadAwareThreshold": _ack_list("threshold", Threshold),
        "loadAwareResourceWeight": _ack_list("resourceWeight", Weight),
    }
    fluid = {"pluginsProfile": {"type": ["object", "string", "array", "null"], "maxItems": 0}}
    return {LoadConfig: ack, CacheConfig: fluid, Config: ack | fluid}.get(model, {})


def _model_schema(model):
    properties, required = {}, []
    for field in model.model_fields.values():
        schema = _schema(field.rebuild_annotation())
        properties[field.alias] = schema if field.is_required() else _or_blank(schema)
        required += [field.alias] * field.is_required()
    schema = _closed(properties | _borrowed_keys(model), required)
    if model is Target:  # a number alone is for CPU
        return schema | _SCALARS["percent"] | {"type": ["object", "number", "string"]}
    return schema


def _schema(annotation):
    """Each keyword judges only values of its own type, so no `anyOf` is needed, whose errors are hard to read."""
    bare, traits = _unwrap(annotation)
    origin, arguments = get_origin(bare), get_args(bare)
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is tuple:
        items = _schema(arguments[0])
        if "listed" in traits:
            return {"type": ["array", "string"], "items": items, "pattern": f"^({'|'.join(items['enum'])})$"}
        return {"type": ["array"], "items": items}
    if "_readable" in traits:  # kube-scheduler's own format
        return {"type": ["object"]}
    if origin is dict:
        keys, values = map(_schema, arguments)
        if "enum" in keys:
            return _closed(dict.fromkeys(keys["enum"], values))
        return {"type": ["object"], "additionalProperties": values, "minProperties": traits.get("min_length", 0)}
    if _is_model(bare):
        return _model_schema(bare)
    if "pattern" in traits:
        return {"type": ["string"], "pattern": traits["pattern"]}
    if "min_length" in traits:
        return _SCALARS["text"] | {"minLength": traits["min_length"]}
    if "_switch_or_auto" in traits:
        return _SCALARS["switch or auto"]
    if bare is float:
        return _SCALARS["duration" if "seconds" in traits else "percent" if "_without_sign" in traits else "number"]
    return _SCALARS[{bool: "switch", int: "whole", str: "text"}[bare]]


def _compact(value, indent=0, taken=0):
    """JSON, with whatever fits on one line."""
    line = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict) or indent + taken + len(line) < 120:
        return line
    pad = " " * (indent + 2)
    entries = (f'{pad}"{key}": {_compact(one, indent + 2, len(key) + 4)}' for key, one in value.items())
    return "{\n" + ",\n".join(entries) + "\n" + " " * indent + "}"


def values_schema(current):
    """The text of values.schema.json, with its `config` made anew."""
    schema = json.loads(current)
    note = {"$comment": "Made from extender/config.py by `make manifests`. The other values are written by hand."}
    schema["properties"]["config"] = note | _or_blank(_schema(Config))
    return _compact(schema) + "\n"
