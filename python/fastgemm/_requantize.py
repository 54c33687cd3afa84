"""The output stage on its own."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from . import _fastgemm
from ._arrays import INT8, INT32, INT64, Array, as_array
from ._kernels import current_index
from ._params import PER_COLUMN, PER_ROW, GemmParams, as_params
from ._plan import plans_for, result_dtype, slot
from ._values import is_vector

_SLOT = slot(INT8, INT8)


def requantize(accumulators: ArrayLike, params: GemmParams) -> Array:
    """Apply the bias, scales, rounding and clamp of `params` to int32 or int64 sums."""
    sums, params = as_array("accumulators", accumulators), as_params(params)
    if sums.dtype not in (INT32, INT64):
        raise TypeError(f"accumulators has dtype {sums.dtype}; pass int32 or int64")
    for name in ("a_zero_point", "b_zero_point"):
        point = getattr(params, name)
        if point.any() if is_vector(point) else point:
            raise ValueError(f"{name} is {point}, but sums already include it; remove it from params")
    if params._requantizes and params.out_dtype is None:
        raise ValueError(
            "requantize has no operand to take the result's dtype from; pass out_dtype in params"
        )
    rows, columns = (1, 1, *sums.shape)[-2:]
    params._check_length(PER_ROW, rows, "rows of accumulators")
    params._check_length(PER_COLUMN, columns, "columns of accumulators")
    plan = plans_for(params, INT8, INT8)[_SLOT]
    assert plan is not None
    if params._lengths(PER_ROW):
        shape = (math.prod(sums.shape[:-2]), rows, columns)
    elif params._lengths(PER_COLUMN):
        shape = (1, math.prod(sums.shape[:-1]), columns)
    else:
        shape = (1, 1, sums.size)
    result = np.empty(sums.shape, result_dtype(params, INT8))
    dense = sums if sums.flags.c_contiguous and sums.flags.aligned else sums.copy()
    _fastgemm.requantize(current_index(), dense.reshape(shape), plan, result.reshape(shape))
    return result
