"""Between real values and 8-bit integers, as ONNX defines it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .. import _fastgemm
from .._arrays import FLOAT32, INT8, RANGES, UINT8, Array, DType, as_array, as_dtype, as_int, in_memory_order
from .._params.values import as_integers, as_scales, is_vector
from .._runtime.kernels import current_index
from .operands import widened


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
    if (x := widened(x)).dtype.kind not in "fiu":
        raise TypeError(f"{name} has dtype {x.dtype}; pass real numbers")
    axis = _as_axis(axis, x)
    low, high = RANGES[dtype]
    if scale is not None:
        middle = low + 128
        given = (middle if symmetric else 0) if zero_point is None else zero_point
        scale = _along(x, axis, "scale", as_scales("scale", scale, "index", divisor=True))
        zero_point = _along(x, axis, "zero_point", as_integers("zero_point", given, "index", low, high))
        if symmetric and np.any(zero_point != middle):
            raise ValueError(
                f"zero_point is {given!r}, but symmetric {dtype} has {middle}; drop one of the two"
            )
    elif zero_point is not None:
        raise ValueError(f"zero_point is {zero_point!r} but there is no scale; pass both, or neither")
    symmetric = low < 0 if symmetric is None else bool(symmetric)
    dense, place, back = in_memory_order(x, FLOAT32, axis)
    result = _fastgemm.convert(current_index(), dense, place, dtype, symmetric, scale, zero_point)
    if result is None:
        fault = "NaN" if scale is not None else "NaN or a value that is infinite in float32"
        raise ValueError(f"{name} holds {fault}; replace those, as np.nan_to_num does")
    q, scales, zeros = result
    if back:
        q = q.transpose(back)
    return (q, scales[0], zeros[0]) if axis is None else (q, scales, zeros)


def dequantize(
    q: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0, *, axis: int | None = None
) -> Array:
    """`(q - zero_point) * scale` in float32, with one scale per index of `axis` if that is given."""
    values = as_array("q", q)
    if (limits := RANGES.get(values.dtype)) is None or values.itemsize > 4:
        raise TypeError(f"q has dtype {values.dtype}; pass int8, uint8, int16 or int32")
    axis = _as_axis(axis, values)
    scales = _along(values, axis, "scale", as_scales("scale", scale, "index"))
    zeros = _along(values, axis, "zero_point", as_integers("zero_point", zero_point, "index", *limits))
    dense, place, back = in_memory_order(values, values.dtype, axis)
    result = _fastgemm.convert(current_index(), dense, place, FLOAT32, False, scales, zeros)
    assert result is not None
    return result[0].transpose(back) if back else result[0]


def _as_axis(axis: int | None, x: Array) -> int | None:
    if axis is None or (type(axis) is int and 0 <= axis < x.ndim):
        return axis
    return as_int(f"axis, for shape {x.shape},", axis, -x.ndim, x.ndim - 1) % x.ndim


def _along(x: Array, axis: int | None, name: str, value: Any) -> Any:
    if not is_vector(value):
        return value
    if axis is None:
        raise ValueError(f"{name} has {len(value)} values; pass the axis that they run along")
    if len(value) != x.shape[axis]:
        raise ValueError(f"{name} has {len(value)} values; pass one, or {x.shape[axis]} to match axis {axis}")
    return value
