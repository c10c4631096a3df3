"""Figures are rounded for the reader, but never so far that something looks like nothing, or most like all."""

import math

_DUST = 6  # the decimal places beyond which a figure is only the error of floating point


def _places(number: float, places: int) -> int:
    """At least two significant digits."""
    number = abs(round(number, _DUST))
    return min(max(places, 1 - math.floor(math.log10(number))), _DUST) if number else places


def rounded(number: float) -> float:
    """For JSON."""
    return number if isinstance(number, int) else round(float(number), _places(number, 3))


def plain(number: float, places: int = 1) -> str:
    """Without trailing zeros."""
    return f"{number:,.{_places(number, places)}f}".rstrip("0").removesuffix(".")


def fixed(number: float, places: int = 1) -> str:
    """With so many places, or more if it would otherwise be zero."""
    return f"{number:,.{places}f}" if round(number, places) or not round(number, _DUST) else plain(number)


def percent(share: float) -> str:
    return f"{plain(100 * share, _places(100 - 100 * share, 1))}%"
