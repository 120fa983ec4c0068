"""Numbers written with as many digits as their error bars support."""

import math

ERROR_DIGITS = 2
"""An error bar is itself uncertain by some percent, so a third digit would say nothing."""
DIGITS_WITHOUT_ERROR = 5
MOST_DIGITS = 12
"""Exact data give error bars at the level of rounding, where further digits are noise."""
PLAIN_EXPONENTS = range(-3, 6)
"""From 0.001 to 999999, numbers read best without a power of ten."""
MISSING = "–"


def _exponent(value: float, digits: int) -> int:
    """The power of ten of the first digit, once `value` is rounded: 0.0996 to two digits is 0.10."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def brief(value: float | None, digits: int = DIGITS_WITHOUT_ERROR) -> str:
    if value is None or math.isnan(value):
        return MISSING
    if value and math.isfinite(value) and _exponent(value, digits) in PLAIN_EXPONENTS:
        return f"{round(value, digits - 1 - _exponent(value, digits)):.15g}"
    mantissa, _, exponent = f"{value + 0.0:.{digits - 1}e}".partition("e")
    return mantissa.rstrip("0").rstrip(".") + (f"e{int(exponent)}" if exponent and value else "")


def rounded(value: float | None, estimate: float | None, stderr: float | None) -> str:
    """`value` to the last place that `stderr` supports, with the power of ten that suits `estimate`."""
    if not value or estimate is None or not stderr or not math.isfinite(value + estimate + stderr):
        return brief(value)
    first = _exponent(max(abs(estimate), stderr), ERROR_DIGITS)
    last = max(_exponent(stderr, ERROR_DIGITS) - ERROR_DIGITS + 1, first - MOST_DIGITS + 1)
    if round(value, -last) == 0 or _exponent(value, 1) - last >= MOST_DIGITS + 1:
        return brief(value, 1 if abs(value) < stderr else ERROR_DIGITS)
    if first in PLAIN_EXPONENTS:
        return f"{round(value, -last):.{max(-last, 0)}f}"
    return f"{value / 10.0**first:.{first - last}f}e{first}"
