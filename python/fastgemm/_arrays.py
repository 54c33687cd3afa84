"""Turns arguments into what the native code takes, or says what is wrong with them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

TYPES: tuple[DType, ...] = tuple(map(np.dtype, ("u1", "i1", "f4", "i2", "i4", "i8", "f8")))
UINT8, INT8, FLOAT32, INT16, INT32, INT64, FLOAT64 = TYPES
RANGES = {t: (int(np.iinfo(t).min), int(np.iinfo(t).max)) for t in TYPES if t.kind != "f"}


def as_int(name: str, value: Any, low: int, high: int) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} is {value!r}; pass an integer")
    if not low <= (number := operator.index(value)) <= high:
        raise ValueError(f"{name} is {number}; pass an integer from {low} to {high}")
    return number


def as_dtype(name: str, value: Any, allowed: tuple[DType, ...]) -> DType:
    try:
        dtype: DType = np.dtype(value)
    except TypeError:
        pass
    else:
        if dtype in allowed:
            return dtype
        value = dtype.name
    raise TypeError(f"{name} is {value!r}; pass one of {', '.join(t.name for t in allowed)}")


def as_array(name: str, value: object) -> Array:
    """A plain ndarray in native byte order. It is a new view, whose shape no other thread can assign."""
    if type(value) is not np.ndarray and np.any(getattr(value, "_mask", False)):
        raise ValueError(f"{name} has masked elements; replace them with {name}.filled(value)")
    try:
        array = np.asarray(value).view()
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} cannot be read as an array: {error}") from error
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def as_matrix(name: str, value: object) -> Array:
    array = as_array(name, value)
    if array.ndim != 2:
        raise ValueError(f"{name} has shape {array.shape}; pass one (outputs, inputs) matrix")
    return array


def in_memory_order(x: Array, dtype: DType, axis: int | None) -> tuple[Array, int, list[int] | None]:
    """x as dense `dtype` with its axes from coarse to fine, so that a transposed array needs no copy.

    Also the place of `axis` there, or -1, and the transposition that leads back, if one is needed.
    """
    if x.flags.c_contiguous and x.dtype == dtype:
        return x, -1 if axis is None else axis, None
    order = sorted(range(x.ndim), key=lambda i: -abs(x.strides[i]))
    back = [order.index(i) for i in range(x.ndim)]
    with np.errstate(over="ignore"):
        return np.asarray(x.transpose(order), dtype, order="C"), -1 if axis is None else back[axis], back


def check_pairing(a_name: str, a: DType, b_name: str, b: DType) -> None:
    if (a == FLOAT32) != (b == FLOAT32):
        raise TypeError(
            f"{a_name} has dtype {a} and {b_name} has dtype {b}; both must be 8-bit or both floats. "
            "Use fastgemm.quantize on the float one, or Linear.from_float"
        )


def write_into(
    out: object, shape: tuple[int, ...], dtype: DType, run: Callable[[Array | None], Array | None]
) -> Array:
    """Check `out`, then fill it by `run`, which declines an `out` that it cannot write in place."""
    if out is not None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out is a {type(out).__name__}; pass a NumPy array or None")
        if out.dtype != dtype:
            raise TypeError(f"out has dtype {out.dtype}; pass an array of the result's dtype, {dtype}")
        if out.shape != shape:
            raise ValueError(f"out has shape {out.shape}; pass an array of the result's shape, {shape}")
        if not out.flags.writeable:
            raise ValueError("out is read-only; pass a writeable array")
        if run(np.asarray(out)) is not None:
            return out
    result = run(None)
    assert result is not None
    if out is None:
        return result
    np.copyto(out, result)
    return out
