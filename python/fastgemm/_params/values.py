"""Parameters that are one number, or one for each row or column."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from .._arrays import TYPES, Array, DType, as_array

Per = Literal["row", "column", "index"] | None
FLOAT32_OVERFLOW = 2.0**128 - 2.0**103  # the least value that rounds to infinity
FLOAT32_UNDERFLOW = 2.0**-150  # the greatest that rounds to zero
# Scales and zero points mostly come as NumPy's scalars, which are slow to read as arrays.
_PLAIN_TYPES: dict[type, type] = {t.type: float if t.kind == "f" else int for t in TYPES}


def is_vector(value: object) -> bool:
    return type(value) is np.ndarray


def extremes(value: Any) -> tuple[Any, Any]:
    if not is_vector(value):
        return value, value
    # For short vectors these are several times quicker than min and max.
    return (value.item(value.argmin()), value.item(value.argmax())) if value.size else (1, 1)


def as_numbers(name: str, value: object, per: Per) -> Any:
    """A Python number, or a one-dimensional array."""
    if type(value) is int or type(value) is float:
        return value
    if (plain := _PLAIN_TYPES.get(type(value))) is not None:
        return plain(value)
    array = as_array(name, value)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} is {value!r}; pass a number or an array of numbers")
    if array.size == 1:
        return array.item()
    if per is None:
        raise ValueError(f"{name} has shape {array.shape}; pass one number")
    upright = (array.size, 1) if per == "row" else (1, array.size)
    if array.ndim != 1 and array.shape != upright:
        shapes = "(M,) or (M, 1)" if per == "row" else "(N,) or (1, N)"
        raise ValueError(f"{name} has shape {array.shape}; pass one number, or one per {per} as {shapes}")
    return array.reshape(-1)


def _frozen(value: Array, dtype: type) -> Array:
    return np.frombuffer(value.astype(dtype, copy=False).tobytes(), dtype)


def is_float(value: Any) -> bool:
    return bool(value.dtype.kind == "f") if is_vector(value) else not isinstance(value, int)


def check_range(name: str, value: Any, low: int, high: int, of: DType | None = None) -> tuple[int, int]:
    """Returns the extremes."""
    least, greatest = extremes(value)
    if least < low or greatest > high:
        reason = "" if of is None else f", the range of {of}"
        raise ValueError(
            f"{name} holds {least if least < low else greatest}; pass values from {low} to {high}{reason}"
        )
    return least, greatest


def as_integers(name: str, value: object, per: Per, low: int, high: int) -> Any:
    if type(value) is int and low <= value <= high:
        return value
    numbers = as_numbers(name, value, per)
    if is_float(numbers):
        raise TypeError(f"{name} is {value!r}, which is floating-point; pass integers")
    check_range(name, numbers, low, high)
    return _frozen(numbers, np.int32) if is_vector(numbers) else numbers


def as_reals(name: str, value: object, per: Per) -> Any:
    numbers = as_numbers(name, value, per)
    return _frozen(numbers, np.float64) if is_vector(numbers) else float(numbers)


def as_scales(name: str, value: object, per: Per, *, divisor: bool = False, single: bool = True) -> Any:
    """Finite and not negative, also as float32 if `single`; above zero if it is a divisor."""
    if (
        isinstance(value, (float, np.float32))
        and FLOAT32_UNDERFLOW < (number := float(value)) < FLOAT32_OVERFLOW
    ):
        return number
    scales = as_reals(name, value, per)
    for extreme in extremes(scales):
        too_small = extreme <= FLOAT32_UNDERFLOW if divisor else extreme < 0
        if too_small or not extreme < (FLOAT32_OVERFLOW if single else math.inf):
            wanted = "above zero" if divisor else "zero or more"
            raise ValueError(
                f"{name} holds {extreme}; pass scales that are finite and {wanted}" + " in float32" * single
            )
    return scales
