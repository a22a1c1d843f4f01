"""Amounts as people type them, such as `60 kW`, and their value in a query's own unit."""

import re
from typing import NamedTuple

from runtime.errors import quote

_DIGITS = r"^\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*"
NUMBER_PATTERN = f"{_DIGITS}$"
# The library alone would also take names of constants, and read `0,5kW` as 5 kW.
AMOUNT_PATTERN = f"{_DIGITS}[A-Za-zµμ°%]*\\s*$"

_UNITS = {"W": "W", "w": "W", "VA": "VA", "A": "A", "Wh": "Wh", "°C": "°C", "C": "°C", "%": "%"}
_LONGEST = 64


class Amount(NamedTuple):
    number: float
    unit: str = ""
    """Without a prefix, which is in the number. Empty for a bare number."""

    def expressed_in(self, unit: str | None) -> float:
        """A bare number is taken to be in that unit already."""
        if not (self.unit and unit):
            return self.number
        one = _parsed(f"1 {unit}")
        if one is None or one.unit != self.unit:
            raise ValueError(
                f"it is in {self.unit}, but the query gives {quote(unit)}; "
                "write a bare number, or correct unit"
            )
        return self.number / one.number


def amount_of(text: str) -> Amount:
    amount = _parsed(text)
    if amount is None:
        raise ValueError(
            f"{quote(text)} is not an amount; write a number, bare or with a unit like "
            "900 W, 60 kW, 1.5 MW, 16 A or 80 °C"
        )
    return amount


def unit_in(value: object) -> str | None:
    """The unit that a config's value is written with, if any."""
    amount = _parsed(value) if isinstance(value, str) else None
    return amount.unit if amount and amount.unit else None


def _parsed(text: str) -> Amount | None:
    if len(text) > _LONGEST:
        return None
    if re.match(NUMBER_PATTERN, text):
        return Amount(float(text))
    # `mw` is as often meant for megawatts as for milliwatts.
    if not re.match(AMOUNT_PATTERN, text) or text.strip().endswith("mw"):
        return None
    # It takes 0.6 MB, and a config of bare numbers never gets here.
    from quantiphy import InvalidNumber, Quantity

    try:
        quantity = Quantity(text.strip())
    except InvalidNumber:
        return None
    unit = _UNITS.get(quantity.units)
    return Amount(float(quantity), unit) if unit else None
