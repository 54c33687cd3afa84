"""The output stage on its own."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import INT32, INT64, Array, as_array
from .._params.gemm_params import PER_COLUMN, PER_ROW, GemmParams, as_params
from .._params.plans import plans_for
from .._runtime.kernels import current_index


def requantize(accumulators: ArrayLike, params: GemmParams) -> Array:
    """Apply the bias, scales, rounding and clamp of `params` to int32 or int64 sums."""
    params = as_params(params)
    plans = plans_for(params, INT32, INT32)
    result = _fastgemm.requantize(current_index(), accumulators, plans)
    if result is None:
        result = _fastgemm.requantize(current_index(), _as_sums(accumulators, params), plans)
    assert result is not None
    return result


def _as_sums(accumulators: ArrayLike, params: GemmParams) -> Array:
    sums = as_array("accumulators", accumulators)
    if sums.dtype not in (INT32, INT64):
        raise TypeError(f"accumulators has dtype {sums.dtype}; pass int32 or int64")
    rows, columns = (1, 1, *sums.shape)[-2:]
    params._check_length(PER_ROW, rows, "rows of accumulators")
    params._check_length(PER_COLUMN, columns, "columns of accumulators")
    return sums if sums.flags.c_contiguous and sums.flags.aligned else sums.copy()
