"""The output stage on its own."""

from __future__ import annotations

from numpy.typing import ArrayLike

from . import _fastgemm
from ._arrays import INT8, INT32, INT64, Array, as_array
from ._kernels import current_index
from ._params import PER_COLUMN, PER_ROW, GemmParams, as_params
from ._plan import resolve
from ._values import is_vector


def requantize(accumulators: ArrayLike, params: GemmParams) -> Array:
    """Apply the bias, scales, rounding and clamp of `params` to int32 or int64 sums."""
    params = as_params(params)
    plan = params._sums_plan or _plan_for_sums(params)
    result = _fastgemm.requantize(current_index(), accumulators, plan)
    if result is None:
        result = _fastgemm.requantize(current_index(), _as_sums(accumulators, params), plan)
    assert result is not None
    return result


def _plan_for_sums(params: GemmParams) -> _fastgemm.Plan:
    for name in ("a_zero_point", "b_zero_point"):
        point = getattr(params, name)
        if point.any() if is_vector(point) else point:
            raise ValueError(f"{name} is {point}, but sums already include it; remove it from params")
    if params._requantizes and params.out_dtype is None:
        raise ValueError(
            "requantize has no operand to take the result's dtype from; pass out_dtype in params"
        )
    plan = params.__dict__["_sums_plan"] = _fastgemm.make_plan(resolve(params, INT8, INT8))
    return plan


def _as_sums(accumulators: ArrayLike, params: GemmParams) -> Array:
    sums = as_array("accumulators", accumulators)
    if sums.dtype not in (INT32, INT64):
        raise TypeError(f"accumulators has dtype {sums.dtype}; pass int32 or int64")
    rows, columns = (1, 1, *sums.shape)[-2:]
    params._check_length(PER_ROW, rows, "rows of accumulators")
    params._check_length(PER_COLUMN, columns, "columns of accumulators")
    return sums if sums.flags.c_contiguous and sums.flags.aligned else sums.copy()
