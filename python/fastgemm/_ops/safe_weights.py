"""Checking and mending weights for NEON's 16-bit trick.

The trick adds two products in 16 bits, which overflows only if both are -128 * -128. Unsafe
weights never change a result: their panel of columns just takes a slower loop.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import _fastgemm
from .._arrays import INT8, UINT8, Array, as_array


@dataclass(frozen=True, eq=False)
class WeightReport:
    """`positions` lists, as np.argwhere would, the weights that nudge_weights would raise."""

    positions: Array

    @property
    def safe(self) -> bool:
        return len(self.positions) == 0

    def __bool__(self) -> bool:
        return self.safe


def check_weights(w: ArrayLike, *, layout: Literal["KN", "NK"]) -> WeightReport:
    """Find minimum values (int8 -128, uint8 0) of one output that lie fewer than 16 apart along K.

    `layout` is "KN", as matmul takes weights, or "NK", as Linear and Conv2d do.
    """
    weights = as_array("w", w)
    if weights.dtype not in (INT8, UINT8):
        raise TypeError(f"w has dtype {weights.dtype}; pass int8 or uint8 weights")
    if layout not in ("KN", "NK"):
        raise ValueError(f"layout is {layout!r}; pass 'KN' or 'NK'")
    if weights.ndim == 0 or (layout == "KN" and weights.ndim > 2):
        raise ValueError(f"w has shape {weights.shape}; pass (K, N) with layout 'KN', or (N, ...) with 'NK'")
    matrix = weights.reshape(len(weights), math.prod(weights.shape[1:]))
    depth_is_rows = layout == "KN" or weights.ndim == 1
    if matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
        columns, rows = np.divmod(_fastgemm.crowded_minimums(matrix.T, not depth_is_rows), len(matrix))
        offsets = np.sort(rows * matrix.shape[1] + columns)
    else:
        offsets = _fastgemm.crowded_minimums(np.ascontiguousarray(matrix), depth_is_rows)
    return WeightReport(np.array(np.unravel_index(offsets, weights.shape)).T)


def nudge_weights(w: ArrayLike, *, layout: Literal["KN", "NK"]) -> Array:
    """A safe copy of `w`, in which each weight that check_weights lists is one higher."""
    positions = check_weights(w, layout=layout).positions
    nudged = np.array(as_array("w", w))
    nudged[tuple(positions.T)] += 1
    return nudged
