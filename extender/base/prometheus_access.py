"""Where a Prometheus is, and who we are to it."""

from typing import Annotated

from pydantic import Field

from extender.base.documents import Model


class PrometheusAccess(Model):
    url: Annotated[str, Field(pattern=r"^https?://[^/@\s]+(/\S*)?$")] | None = None  # for load, history and prices
    bearer_token_file: str | None = None  # it is read again for every poll
    ca_file: str | None = None  # the authority of Prometheus's certificate
