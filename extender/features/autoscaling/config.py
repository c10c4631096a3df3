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
    enabled: Annotated[bool | Literal["auto"], BeforeValidator(_switch_or_auto)] = "auto"  # also true or false
    namespace: Name | None = None  # where stand-ins are made; unset, our own, and outside a cluster `default`
    max_stand_ins: Annotated[int, Field(ge=0, le=10_000)] = 1000  # namespaces share them evenly; up to 10,000
    growth_timeout: Period = 600  # a unit that has not grown by then is passed over
    grace: Period = 10  # the time for the autoscaler to answer, and for a node to prove unneeded
    image: Name = "stand-in.invalid/never-runs:1"  # the image that stand-ins name
    ip_taint: bool = True  # taint a node that has no free IP, so that autoscalers see it as full
    ip_taint_after: Duration = 5  # how long it must have had none
    keep_nodes: bool = True  # annotate the nodes that an autoscaler must not drain
