"""The `recommend` section."""

from typing import Annotated

from pydantic import Field

from extender.base.documents import Model
from extender.base.values import Duration, Period


class RecommendConfig(Model):
    interval: Period = 60  # how often pods are measured; stretched to a second for every 500 pods
    min_history: Annotated[Duration, Field(le=7 * 86400)] = 86400  # with less, a container gets no target; up to 168h
