"""The `prices` section. Every price is for an hour."""

from typing import Annotated

from pydantic import Field

from extender.base.documents import Model
from extender.base.values import Name, Threshold

Price = Annotated[float, Field(ge=0, le=1e9)]
DOLLARS = "$"


class LabelPrice(Model):
    selector: Annotated[dict[str, str], Field(min_length=1)]
    price: Price


class PricesConfig(Model):
    currency: Name = DOLLARS  # stands before each figure; nothing is converted
    labels: tuple[LabelPrice, ...] = ()  # entries of `{selector, price}`: an hour of a node with those labels
    instance_types: dict[str, Price] = Field(default_factory=dict)  # an hour on demand, as in `{m5.large: 0.096}`
    spot_instance_types: dict[str, Price] = Field(default_factory=dict)  # an hour on spot
    cpu: Price | None = None  # an hour of a core; unset, 0.031611
    memory: Price | None = None  # an hour of a GiB; unset, 0.004237
    gpu: Price | None = None  # an hour of a GPU; unset, 0.95
    spot_discount: Threshold | None = None  # in percent, off a price on demand; unset, 60
