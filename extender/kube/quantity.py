"""Resource quantities as whole numbers: millicores for CPU, the base unit for everything else."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

Quantity = str | int | float
MAX_AMOUNT = 2**63 - 1

_GRAMMAR = re.compile(
    r"(?P<number>\+?(\d{1,400}(\.\d{0,400})?|\.\d{1,400}))"
    r"((?P<suffix>[KMGTPE]i|[numkMGTPE])|[eE](?P<exponent>[+-]?\d{1,10}))?",
    re.ASCII,
)
_FACTORS = {suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", None, *"kMGTPE"], -3)}
_FACTORS |= {f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)}
_WIDEST_EXPONENT = 1000  # past it, any number is below 1 or above MAX_AMOUNT


@lru_cache(maxsize=4096)
def amount(resource: str, quantity: Quantity) -> int:
    text = str(quantity).strip()
    if not (parts := _GRAMMAR.fullmatch(text)):
        raise ValueError(f"{resource}: expected a quantity such as 500m or 2Gi, got {quantity!r:.60}")
    exponent = max(-_WIDEST_EXPONENT, min(int(parts["exponent"] or 0), _WIDEST_EXPONENT))
    value = Fraction(f"{parts['number']}e{exponent}") * _FACTORS[parts["suffix"]]
    return min(math.ceil(value * (1000 if resource == "cpu" else 1)), MAX_AMOUNT)


def amounts(quantities: Mapping[str, Quantity], key: str) -> dict[str, int]:
    """A whole resource list. `key` says where it stands, for the error message."""
    try:
        return {resource: amount(resource, quantity) for resource, quantity in quantities.items()}
    except ValueError as error:
        raise ValueError(f"{key}.{error}") from None


def spelled(resource: str, value: float) -> str:
    """An amount as people write it."""
    resource = resource.removeprefix("kubernetes.io/batch-")
    if resource == "cpu":
        return f"{value:.0f}m"
    return f"{value / 2**20:.0f}Mi" if resource in ("memory", "ephemeral-storage") else f"{value:.0f}"
