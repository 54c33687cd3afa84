"""Between real values and 8-bit integers, as ONNX defines it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _fastgemm
from ._arrays import FLOAT32, INT8, INT32, RANGES, UINT8, Array, DType, as_array, as_dtype, as_int
from ._kernels import current_index
from ._values import as_integers, as_scales, is_vector


def quantize(
    x: ArrayLike,
    dtype: DTypeLike = np.int8,
    *,
    axis: int | None = None,
    symmetric: bool | None = None,
    scale: ArrayLike | None = None,
    zero_point: ArrayLike | None = None,
) -> tuple[Array, Any, Any]:
    """Return (q, scale, zero_point), where q = saturate(round_half_even(x / scale) + zero_point).

    `axis` names the axis that gets one scale per index. Unless `scale` is given it is found from
    the range of x: symmetric for int8 and asymmetric for uint8, by default.
    """
    return quantize_as(
        "x", as_array("x", x), as_dtype("dtype", dtype, (INT8, UINT8)), axis, symmetric, scale, zero_point
    )


def quantize_as(
    name: str,
    x: Array,
    dtype: DType,
    axis: int | None,
    symmetric: bool | None = None,
    scale: Any = None,
    zero_point: Any = None,
) -> tuple[Array, Any, Any]:
    if x.dtype.kind not in "fiu":
        raise TypeError(f"{name} has dtype {x.dtype}; pass real numbers")
    axis = _as_axis(axis, x)
    order, dense = _in_memory_order(x)
    place = 0 if axis is None else order.index(axis)
    channels, inner = (1, x.size) if axis is None else (x.shape[axis], math.prod(dense.shape[place + 1 :]))
    source = dense.reshape(math.prod(dense.shape[:place]), channels, inner)

    low, high = RANGES[dtype]
    middle = low + 128
    if scale is not None:
        scales = _per_channel(
            "scale", as_scales("scale", scale, "index", divisor=True), axis, channels, np.float32
        )
        zeros = as_integers(
            "zero_point",
            (middle if symmetric else 0) if zero_point is None else zero_point,
            "index",
            low,
            high,
        )
        zeros = _per_channel("zero_point", zeros, axis, channels, np.int32)
        if symmetric and (zeros != middle).any():
            raise ValueError(
                f"zero_point is {zero_point!r}, but symmetric {dtype} has {middle}; drop one of the two"
            )
    elif zero_point is not None:
        raise ValueError(f"zero_point is {zero_point!r} but there is no scale; pass both, or neither")
    else:
        symmetric = dtype == INT8 if symmetric is None else bool(symmetric)
        scales, zeros = _fastgemm.measure(current_index(), source, symmetric, low)
        low += symmetric

    q: Array = np.empty(dense.shape, dtype)
    if x.size and not _fastgemm.quantize(current_index(), source, scales, zeros, low, high, q):
        raise ValueError(
            f"{name} holds NaN or a value that is infinite in float32; replace those, as np.nan_to_num does"
        )
    if dense is not x:
        q = q.transpose([order.index(i) for i in range(x.ndim)])
    return (q, scales[0], zeros[0]) if axis is None else (q, scales, zeros)


def _in_memory_order(x: Array) -> tuple[Sequence[int], Array]:
    """The axes from coarse to fine, and dense float32 in that order; so a transposed array needs no copy."""
    if x.flags.c_contiguous and x.dtype == FLOAT32:
        return range(x.ndim), x
    order = sorted(range(x.ndim), key=lambda i: -abs(x.strides[i]))
    with np.errstate(over="ignore"):
        return order, np.asarray(x.transpose(order), np.float32, order="C")


def _as_axis(axis: int | None, x: Array) -> int | None:
    return None if axis is None else as_int(f"axis, for shape {x.shape},", axis, -x.ndim, x.ndim - 1) % x.ndim


def _check_channels(name: str, value: Any, axis: int | None, channels: int) -> Any:
    if is_vector(value) and axis is None:
        raise ValueError(f"{name} has {len(value)} values; pass the axis that they run along")
    if is_vector(value) and len(value) != channels:
        raise ValueError(f"{name} has {len(value)} values; pass one, or {channels} to match axis {axis}")
    return value


def _per_channel(name: str, value: Any, axis: int | None, channels: int, dtype: type) -> Array:
    result: Array = np.empty(channels, dtype)
    result[:] = _check_channels(name, value, axis, channels)
    return result


def dequantize(
    q: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0, *, axis: int | None = None
) -> Array:
    """`(q - zero_point) * scale` in float32, with one scale per index of `axis` if that is given."""
    values = as_array("q", q)
    if values.dtype not in RANGES or values.itemsize > 4:
        raise TypeError(f"q has dtype {values.dtype}; pass int8, uint8, int16 or int32")
    axis = _as_axis(axis, values)
    channels = 1 if axis is None else values.shape[axis]
    trailing = (1,) * (0 if axis is None else values.ndim - 1 - axis)

    def along_axis(name: str, value: Any, dtype: type) -> Any:
        checked = _check_channels(name, value, axis, channels)
        return checked.astype(dtype).reshape(-1, *trailing) if is_vector(checked) else dtype(checked)

    scales = along_axis("scale", as_scales("scale", scale, "index"), np.float32)
    zeros = as_integers("zero_point", zero_point, "index", *RANGES[values.dtype])
    if values.dtype == INT32:  # float32 would round before the subtraction
        result = np.asarray(values.astype(np.int64) - along_axis("zero_point", zeros, np.int64), np.float32)
    else:
        result = values.astype(np.float32)
        if is_vector(zeros) or zeros:
            result -= along_axis("zero_point", zeros, np.float32)
    result *= scales
    return result
