"""Builds our objects from parsed YAML or JSON that the API server has not tidied.

Like Go's decoder, it takes field names in any letter case, and null for "not set".
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

T = TypeVar("T")
Tidy = Callable[[Any], Any]


def convert(data: Any, kind: type[T]) -> T:
    """Raises ValueError with the key and what was expected."""
    try:
        return msgspec.convert(_tidier_of(kind)(data), kind, strict=False)  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        expected, _, key = str(error).partition(" - at `$")
        expected = expected.replace("`", "").replace(" | null", "").replace("Expected", "expected")
        raise ValueError(f"{key.strip('.`')}: {expected}" if key else expected) from None


@cache
def _tidier_of(kind: type) -> Tidy:
    return _tidier(inspect.type_info(kind))


def _as_it_is(value: Any) -> Any:
    return value


def _without_nulls(value: Any) -> Any:
    has_nulls = isinstance(value, dict) and None in value.values()
    return {key: "" if one is None else one for key, one in value.items()} if has_nulls else value


def _tidier(shape: inspect.Type) -> Tidy:
    """Values of the wrong shape pass through untouched, for msgspec to describe."""
    if isinstance(shape, inspect.UnionType):
        return _tidier(shape.types[0])
    if isinstance(shape, inspect.VarTupleType):
        item = _tidier(shape.item_type)
        return lambda value: [item(one) for one in value] if isinstance(value, list) else value
    if isinstance(shape, inspect.DictType):
        return _without_nulls
    if not isinstance(shape, inspect.StructType):
        return _as_it_is
    fields = {field.encode_name.lower(): (field.encode_name, _tidier(field.type)) for field in shape.fields}
    is_strict = shape.forbid_unknown_fields
    field_of = lru_cache(maxsize=256)(lambda key: fields.get(str(key).lower()))

    def tidy_struct(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        tidied = {}
        for key, one in value.items():
            if one is not None and (field := field_of(key)):
                tidied[field[0]] = one if field[1] is _as_it_is else field[1](one)
            elif one is not None and is_strict:
                tidied[key] = one
        return tidied

    return tidy_struct
