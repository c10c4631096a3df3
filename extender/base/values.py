"""The kinds of value in a user's file, as people type them."""

from typing import Annotated

import durationpy
from pydantic import AfterValidator, BeforeValidator, Field


def seconds(duration: object) -> float:
    """A Go duration, such as `1m30s`, in seconds."""
    try:
        return float(durationpy.from_str(str(duration)).total_seconds())
    except ValueError:
        raise ValueError(f"expected a duration such as 30s, 5m or 1h, got {duration!r:.60}") from None


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _without_sign(percent: object) -> object:
    return percent.removesuffix("%") if isinstance(percent, str) else percent


def _not_a_share(percent: float) -> float:
    if 0 < percent < 1:
        raise ValueError(f"expected a percentage, such as {percent * 100:g}, got {percent:g}")
    return percent


Duration = Annotated[float, BeforeValidator(seconds), Field(ge=0)]
Period = Annotated[float, BeforeValidator(seconds), Field(gt=0)]
Percent = Annotated[float, BeforeValidator(_without_sign), Field(ge=0, le=100)]
Threshold = Annotated[Percent, AfterValidator(_not_a_share)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Name = Annotated[str, Field(min_length=1)]
