"""The `autoscaling` section."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, TypeAdapter

from extender.base.documents import Model
from extender.base.values import Duration, Name, Period


def _switch_or_auto(value: object) -> object:
    try:
        return "auto" if str(value).lower() == "auto" else TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(f"expected true, false or auto, got {value!r:.60}") from None


class AutoscalingConfig(Model):
    enabled: Annotated[bool | Literal["auto"], BeforeValidator(_switch_or_auto)] = "auto"
    namespace: Name | None = None
    max_stand_ins: Annotated[int, Field(ge=0, le=10_000)] = 1000
    growth_timeout: Period = 600
    grace: Period = 10
    image: Name = "stand-in.invalid/never-runs:1"
    ip_taint: bool = True
    ip_taint_after: Duration = 5
    keep_nodes: bool = True
